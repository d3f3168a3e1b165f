#pragma once

#include "quantize/search/harm.h"

namespace octavo::quantization {

/// Where the target runs smoothing that cannot be folded as passes over memory, allows it only at the sites
/// that do most harm for its cost, up to the target's budget. For any other target it changes nothing.
Recipe within_smoothing_budget(Quantizer& quantizer, Judge& judge, Recipe recipe);

}  // namespace octavo::quantization
