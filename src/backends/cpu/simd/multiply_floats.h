#pragma once

// Products of two activations, as in attention. They are small, so neither is worth packing.

#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

template <int kRows, int kVectors>
__attribute__((noinline)) void float_tile(const FloatProduct product, int64_t first_row,
                                          int64_t first_column) {
  const float* left = product.left + first_row * product.depth;
  const float* right = product.right + first_column;
  Floats sums[kRows][kVectors]{};
  for (int64_t k = 0; k < product.depth; ++k, right += product.columns) {
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto factor = splat<Floats>(left[r * product.depth + k]);
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = fma(factor, load<Floats>(right + v * kLanes), sums[r][v]);
    }
  }
  const int64_t last = min<int64_t>(product.columns - first_column - (kVectors - 1) * kLanes, kLanes);
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    float* to = product.result + (first_row + r) * product.columns + first_column;
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors - 1; ++v) store(to + v * kLanes, sums[r][v]);
    store_first(to + (kVectors - 1) * kLanes, Bytes(sums[r][kVectors - 1]), 4 * last);
  }
}

inline void multiply_floats(const FloatProduct& product) {
  for (int64_t column = 0; column < product.columns; column += 2 * kLanes) {
    with_constant_width<2>(product.columns - column > kLanes ? 2 : 1, [&]<int kVectors>() {
      for_each_tile<6>(product.rows,
                       [&]<int kRows>(int64_t row) { float_tile<kRows, kVectors>(product, row, column); });
    });
  }
}

}  // namespace
}  // namespace octavo::cpu
