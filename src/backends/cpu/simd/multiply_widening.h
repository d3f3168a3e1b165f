#pragma once

// Products on AVX2 without VNNI, with both factors widened to 16 bits: the input when it is staged, and the
// weights as they are loaded. That takes twice the multiplications of multiply_runs.h at its best, but no
// operands can overflow it, so its speed does not depend on them.

#include "backends/cpu/simd/multiply_dot.h"

namespace octavo::cpu {
namespace {

struct WidenedWeights : ShortFactors {
  static constexpr int kWeightBytes = kVectorBytes / 2;
  OCTAVO_INLINE static Ints load_weights(const int8_t* from) { return Ints(load_shorts<true>(from)); }
};

inline void widen_pixels(uint8_t* to, int64_t to_step, const uint8_t* from, int64_t from_step, int64_t pixels,
                         int64_t bytes, bool is_signed) {
  if (to_step == 2 * bytes && from_step == bytes) bytes *= pixels, pixels = 1;
  const auto mask = splat<Shorts>(static_cast<int16_t>(is_signed ? -1 : 0xff));
  for (int64_t pixel = 0; pixel < pixels; ++pixel, to += to_step, from += from_step) {
    for (int64_t at = 0; at < bytes; at += kVectorBytes / 2)
      store(to + 2 * at, load_shorts<true>(from + at) & mask);
  }
}

constexpr Multiplier kWideningDense = []() consteval noexcept {
  Multiplier multiplier = dot_multiplier<DotTiles<WidenedWeights>>();
  multiplier.widen_pixels = widen_pixels;
  return multiplier;
}();

}  // namespace
}  // namespace octavo::cpu
