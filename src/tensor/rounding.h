#pragma once

#include <cmath>
#include <cstdint>

#include "base/arithmetic.h"

namespace octavo {

/// The one definition of quantization's last step: round half to even, add the zero point, saturate to
/// [lowest, highest]. NaN counts as 0, as it does in a GPU's conversion.
OCTAVO_HOST_DEVICE int32_t round_and_saturate(float value, int32_t zero_point, int32_t lowest,
                                              int32_t highest) {
  const auto low = static_cast<float>(lowest - zero_point);
  const auto high = static_cast<float>(highest - zero_point);
  const float clamped = value >= low ? (value <= high ? value : high) : (value < low ? low : 0.0f);
  return static_cast<int32_t>(rintf(clamped)) + zero_point;
}

OCTAVO_HOST_DEVICE int8_t round_to_int8(float value, int32_t zero_point = 0) {
  return static_cast<int8_t>(round_and_saturate(value, zero_point, -128, 127));
}

OCTAVO_HOST_DEVICE uint8_t round_to_uint8(float value, int32_t zero_point = 0) {
  return static_cast<uint8_t>(round_and_saturate(value, zero_point, 0, 255));
}

/// Rounds as rintf does, for magnitudes under 2^22. It vectorises, and needs no call on baseline x86-64.
inline float nearest_integer(float value) {
  constexpr float kNoFraction = 0x1.8p23f;
  return (value + kNoFraction) - kNoFraction;
}

}  // namespace octavo
