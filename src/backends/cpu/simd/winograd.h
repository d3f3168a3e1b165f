#pragma once

// The transforms of Winograd's F(4x4, 3x3), in integers that wrap. winograd_weights.h says why that is exact.

#include "backends/cpu/simd/multiply_dot.h"

namespace octavo::cpu {
namespace {

OCTAVO_INLINE void spread_inputs(Shorts (&d)[kTileInputs], int outputs) {
  if (outputs <= 2) d[4] = d[2] + 2 * (d[1] - d[3]);
  const Shorts even = d[4] - d[2], odd = d[3] - d[1], far_even = d[4] - 4 * d[2], far_odd = d[3] - 4 * d[1];
  d[0] = 4 * (d[0] - d[2]) + even;
  d[5] = d[5] - d[3] - 4 * odd;
  d[1] = far_even + far_odd;
  d[2] = far_even - far_odd;
  d[3] = even + 2 * odd;
  d[4] = even - 2 * odd;
}

/// Leaves its four results at the front.
OCTAVO_INLINE void gather_outputs(Words (&m)[kTileInputs], int outputs) {
  if (outputs <= 2) m[kVanishingPoint] = Words{};
  const Words near_sum = m[1] + m[2], near_gap = m[1] - m[2], far_sum = m[3] + m[4],
              far_gap = 2 * (m[3] - m[4]);
  m[0] += near_sum + far_sum;
  m[1] = near_gap + far_gap;
  m[2] = near_sum + 4 * far_sum;
  m[3] = near_gap + 4 * (far_gap + m[5]);
}

template <bool kIsSigned>
void spread_tile(const TilePixels& tile, int64_t channels, int16_t* points, int64_t point_step) {
  const int height = tile.height, width = tile.width;
  for (int64_t channel = 0; channel < channels; channel += 2 * kLanes) {
    Shorts halfway[kTileInputs][kTileInputs];
    for (int y = 0; y < kTileInputs; ++y) {
      Shorts line[kTileInputs];
      OCTAVO_UNROLL
      for (int x = 0; x < kTileInputs; ++x)
        line[x] = load_shorts<kIsSigned>(tile.pixels[y * kTileInputs + x] + channel);
      spread_inputs(line, width);
      OCTAVO_UNROLL
      for (int x = 0; x < kTileInputs; ++x) halfway[x][y] = line[x];
    }
    for (int x = 0; x < kTileInputs; ++x) {
      Shorts line[kTileInputs];
      OCTAVO_UNROLL
      for (int y = 0; y < kTileInputs; ++y) line[y] = halfway[x][y];
      spread_inputs(line, height);
      OCTAVO_UNROLL
      for (int y = 0; y < kTileInputs; ++y)
        store(points + (y * kTileInputs + x) * point_step + channel, line[y]);
    }
  }
}

inline void gather_tile(const int32_t* points, int64_t point_step, int64_t channels, int height, int width,
                        int32_t* sums) {
  constexpr uint32_t kInverseOfNine = 0x38e38e39;
  static_assert(kInverseOfNine * 9 == 1);
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Words halfway[kTileOutputs][kTileInputs], line[kTileInputs];
    OCTAVO_UNROLL
    for (int y = 0; y < kTileInputs; ++y) {
      OCTAVO_UNROLL
      for (int x = 0; x < kTileInputs; ++x) {
        const int32_t* point = points + (y * kTileInputs + x) * point_step + channel;
        line[x] = load<Words>(point);
        __builtin_prefetch(point + kSumPitch);  // The next tile's.
      }
      gather_outputs(line, width);
      OCTAVO_UNROLL
      for (int x = 0; x < kTileOutputs; ++x) halfway[x][y] = line[x];
    }
    OCTAVO_UNROLL
    for (int x = 0; x < kTileOutputs; ++x) {
      gather_outputs(halfway[x], height);
      OCTAVO_UNROLL
      for (int y = 0; y < kTileOutputs; ++y)
        store(sums + (y * kTileOutputs + x) * kSumPitch + channel, Ints(halfway[x][y] * kInverseOfNine) >> 6);
    }
  }
}

constexpr Winograd kWinograd{.spread_signed = spread_tile<true>,
                             .spread_unsigned = spread_tile<false>,
                             .multiplier = dot_multiplier<DotTiles<ShortFactors>, false>(),
                             .gather = gather_tile};

}  // namespace
}  // namespace octavo::cpu
