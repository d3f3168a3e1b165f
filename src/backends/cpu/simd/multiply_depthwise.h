#pragma once

// Depthwise products. Zipping the bytes of several taps gives each channel a lane that holds all of them, so
// the dot product instruction sums over taps.

#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

OCTAVO_INLINE void zip_taps(Ints (&lanes)[4], const uint8_t* source, const int32_t* offsets) {
  const auto tap = [&](int i) { return load<Bytes>(source + offsets[i]); };
  const Zipped first = zip_bytes(tap(0), tap(1));
  Zipped low, high;
  if constexpr (kDotBytes == 4) {
    const Zipped second = zip_bytes(tap(2), tap(3));
    low = zip_pairs(first.low, second.low);
    high = zip_pairs(first.high, second.high);
  } else {
    low = zip_bytes(first.low, Bytes{});
    high = zip_bytes(first.high, Bytes{});
  }
  lanes[0] = Ints(low.low), lanes[1] = Ints(low.high), lanes[2] = Ints(high.low), lanes[3] = Ints(high.high);
}

template <int kRows>
OCTAVO_INLINE void depthwise_tile(const Product& product, int64_t first_row) {
  Ints sums[kRows][4];
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    OCTAVO_UNROLL
    for (int v = 0; v < 4; ++v) sums[r][v] = load<Ints>(product.initial + v * kLanes);
  }
  const int8_t* weights = product.weights;
  for (int64_t tap = 0; tap < product.steps; tap += kDotBytes, weights += 4 * kVectorBytes) {
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) {
      Ints lanes[4];
      zip_taps(lanes, product.sources[first_row + r], product.offsets + tap);
      OCTAVO_UNROLL
      for (int v = 0; v < 4; ++v)
        sums[r][v] = dot(sums[r][v], lanes[v], load<Ints>(weights + v * kVectorBytes));
    }
  }
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    gather_blocks(sums[r]);
    OCTAVO_UNROLL
    for (int v = 0; v < 4; ++v) store(product.sums + (first_row + r) * kSumPitch + v * kLanes, sums[r][v]);
  }
}

inline void multiply_depthwise(const Product& shared) {
  const Product product = shared;  // A copy, which the stores cannot change.
  for_each_tile<2>(product.row_count, [&]<int kRows>(int64_t row) { depthwise_tile<kRows>(product, row); });
}

constexpr Multiplier kDepthwise{.lanes = kLanes,
                                .panel_vectors = 4,
                                .step_bytes = kDotBytes,
                                .tile_rows = 1,
                                .block_rows = 48,
                                .takes_signed_input = kDotIsSigned,
                                .multiply = multiply_depthwise};

}  // namespace
}  // namespace octavo::cpu
