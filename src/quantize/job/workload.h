#pragma once

#include "quantize/job/problem.h"

namespace octavo::quantization {

/// The work that each Phase is likely to take, for the job's Forecast. It affects nothing else.
std::vector<double> workload_of(const Problem& problem);

}  // namespace octavo::quantization
