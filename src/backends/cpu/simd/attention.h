#pragma once

#include "backends/cpu/simd/rows.h"

namespace octavo::cpu {
namespace {

/// The sums of a tile and one row of its right factor fill the registers.
constexpr int kFloatTileVectors = kLanes == 16 ? 4 : 2;

struct PaddedProduct {
  /// kAttentionRows rows.
  const float* const* left;
  const float* right;
  int64_t depth;
  /// The pitch of `right` and of `result`: a whole number of vectors.
  int64_t width;
  float* result;
};

template <int N>
OCTAVO_INLINE void multiply_padded_tile(const PaddedProduct& product, int64_t column) {
  Floats sums[kAttentionRows][N]{};
  const float* right = product.right + column;
  for (int64_t k = 0; k < product.depth; ++k, right += product.width) {
    Floats row[N];
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) row[i] = load<Floats>(right + i * kLanes);
    OCTAVO_UNROLL
    for (int r = 0; r < kAttentionRows; ++r) {
      const Floats factor = floats(product.left[r][k]);
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) sums[r][i] = fma(factor, row[i], sums[r][i]);
    }
  }
  OCTAVO_UNROLL
  for (int r = 0; r < kAttentionRows; ++r) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) store(product.result + r * product.width + column + i * kLanes, sums[r][i]);
  }
}

inline void multiply_padded(const PaddedProduct& product) {
  int64_t column = 0;
  for (; column + kFloatTileVectors * kLanes <= product.width; column += kFloatTileVectors * kLanes)
    multiply_padded_tile<kFloatTileVectors>(product, column);
  for (; column + 2 * kLanes <= product.width; column += 2 * kLanes) multiply_padded_tile<2>(product, column);
  if (column < product.width) multiply_padded_tile<1>(product, column);
}

/// Turns one query's products into weights that are not yet normalised, and returns the factor that does
/// that.
OCTAVO_INLINE float weigh_keys(const AttentionTile& tile, int row) {
  constexpr float kNothing = -__builtin_inff();
  float* scores = tile.scores + row * tile.key_pitch;
  const auto score = [&](int64_t at) {
    Floats sum = load<Floats>(scores + at) * tile.scale;
    for (int m = 0; m < tile.mask_count; ++m) sum += load<Floats>(tile.masks[m][row] + at);
    store(scores + at, sum);
    return sum;
  };
  const float top = reduce_row(tile.key_count, kNothing, score, [](auto a, auto b) { return max(a, b); });
  const double total = sum_row(tile.key_count, [&](int64_t at) {
    // Weights too small to matter become 0, as their products could be denormal, and slow.
    const Floats gap = load<Floats>(scores + at) - top,
                 weight = gap > -60.0f ? exponential(gap, 1) : Floats{};
    store(scores + at, weight);
    return weight;
  });
  return top == kNothing ? 0 : static_cast<float>(1 / total);
}

inline void attend(const AttentionTile& tile) {
  multiply_padded({tile.queries, tile.keys, tile.head_size, tile.key_pitch, tile.scores});
  const float* weights[kAttentionRows];
  float factors[kAttentionRows];
  for (int r = 0; r < kAttentionRows; ++r) {
    factors[r] = weigh_keys(tile, r);
    weights[r] = tile.scores + r * tile.key_pitch;
  }
  multiply_padded({weights, tile.values, tile.key_count, tile.value_pitch, tile.results});
  for (int r = 0; r < kAttentionRows; ++r) {
    float* result = tile.results + r * tile.value_pitch;
    for (int64_t i = 0; i < tile.value_pitch; i += kLanes)
      store(result + i, load<Floats>(result + i) * factors[r]);
  }
}

}  // namespace
}  // namespace octavo::cpu
