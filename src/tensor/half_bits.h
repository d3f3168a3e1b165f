#pragma once

// The one definition of IEEE half precision, for host and device.

#include <bit>
#include <cmath>
#include <cstdint>

#include "base/arithmetic.h"

namespace octavo {

OCTAVO_HOST_DEVICE float float_of_half_bits(uint16_t bits) {
  const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | (magnitude << 13));
  // The product moves the exponent's bias from 15 to 127, and normalises subnormals on the way.
  const float scaled = std::bit_cast<float>(magnitude << 13) * 0x1p112f;
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(scaled));
}

/// Rounds half to even; what is too large becomes infinity.
OCTAVO_HOST_DEVICE uint16_t half_bits_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const float magnitude = fabsf(value);
  uint32_t code = 0x7e00;  // NaN
  if (magnitude >= 65520.0f) {
    code = 0x7c00;
  } else if (magnitude < 0x1p-14f) {
    code = static_cast<uint32_t>(rintf(magnitude * 0x1p24f));
  } else if (magnitude < 65520.0f) {
    const uint32_t rebiased = (bits & 0x7fffffff) - (112U << 23);
    code = (rebiased + 0xfff + ((rebiased >> 13) & 1)) >> 13;
  }
  return static_cast<uint16_t>(((bits >> 16) & 0x8000) | code);
}

}  // namespace octavo
