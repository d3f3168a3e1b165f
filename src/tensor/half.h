#pragma once

#include "octavo/tensor.h"

namespace octavo {

float to_float(Half value);
/// Rounds half to even; what is too large becomes infinity.
Half to_half(float value);

}  // namespace octavo
