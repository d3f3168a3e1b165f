#include "tensor/half.h"

#include <bit>
#include <cmath>

namespace octavo {

float to_float(Half value) {
  const uint32_t sign = static_cast<uint32_t>(value.bits & 0x8000) << 16;
  const uint32_t magnitude = value.bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | (magnitude << 13));
  // The product moves the exponent's bias from 15 to 127, and normalises subnormals on the way.
  const float scaled = std::bit_cast<float>(magnitude << 13) * 0x1p112f;
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(scaled));
}

Half to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const float magnitude = std::fabs(value);
  uint32_t code = 0;
  if (std::isnan(value)) {
    code = 0x7e00;
  } else if (magnitude >= 65520.0f) {
    code = 0x7c00;
  } else if (magnitude < 0x1p-14f) {
    code = static_cast<uint32_t>(std::rint(magnitude * 0x1p24f));
  } else {
    const uint32_t rebiased = (bits & 0x7fffffff) - (112U << 23);
    code = (rebiased + 0xfff + ((rebiased >> 13) & 1)) >> 13;
  }
  return {static_cast<uint16_t>(((bits >> 16) & 0x8000) | code)};
}

}  // namespace octavo
