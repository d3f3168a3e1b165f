#pragma once

#include "quantize/job/verification.h"

namespace octavo::quantization {

/// A sentence for each thing that the check has left unmeasured. A verdict with any is not good.
std::vector<std::string> gaps_in(const Check& check, const Problem& problem, const Recipe& recipe);

}  // namespace octavo::quantization
