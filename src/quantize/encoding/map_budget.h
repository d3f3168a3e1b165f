#pragma once

#include <vector>

#include "calibrate/statistics.h"
#include "quantize/placement/placement.h"

namespace octavo::quantization {

/// For a runtime in which smoothing that cannot be folded costs passes over memory: by site, whether it may
/// have them. They go where they remove most noise, until they would add `share` to the model's time.
std::vector<bool> sites_worth_a_pass(const Placement& placement, const calibrate::Statistics& statistics,
                                     double share);

}  // namespace octavo::quantization
