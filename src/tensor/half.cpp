#include "tensor/half.h"

#include "tensor/half_bits.h"

namespace octavo {

float to_float(Half value) { return float_of_half_bits(value.bits); }

Half to_half(float value) { return {half_bits_of(value)}; }

}  // namespace octavo
