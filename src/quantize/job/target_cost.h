#pragma once

#include "quantize/job/ranges.h"

namespace octavo::quantization {

/// For a result that is short of good, tries its recipe with zero points, and warns if the target's lack of
/// them costs much.
void warn_of_target_cost(const Problem& problem, const Ranges& ranges, const Recipe& recipe,
                         QuantizeResult& result);

}  // namespace octavo::quantization
