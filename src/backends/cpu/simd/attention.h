#pragma once

#include "backends/cpu/simd/multiply_floats.h"
#include "backends/cpu/simd/rows.h"

namespace octavo::cpu {
namespace {

/// The sums of a tile and one row of its right factor fill the registers.
constexpr int kFloatTileVectors = kLanes == 16 ? 4 : 2;

/// An element is a float, or a pair of 16-bit integers in its place.
struct PaddedProduct {
  /// kAttentionRows rows.
  const float* const* left;
  const float* right;
  /// At least 1.
  int64_t depth;
  /// The columns to compute, and the pitch of `right` and of `result`, which is a whole number of vectors.
  int64_t width, pitch;
  float* result;
  /// How far ahead in `right` to fetch. Its rows are too far apart for the hardware to foresee.
  int64_t lookahead;
};

template <class Factors, int N>
OCTAVO_INLINE void multiply_padded_tile(const PaddedProduct& product, int64_t column) {
  Ints sums[kAttentionRows][N]{};
  const float* right = product.right + column;
  int64_t k = 0;
  do {
    Ints row[N];
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) row[i] = load<Ints>(right + i * kLanes);
    OCTAVO_UNROLL
    for (int at = 0; at < N * kLanes; at += kCacheLine / 4)
      __builtin_prefetch(right + product.lookahead + at);
    OCTAVO_UNROLL
    for (int r = 0; r < kAttentionRows; ++r)
      Factors::add(sums[r], splat<Ints>(load<int32_t>(product.left[r] + k)), row);
    right += product.pitch;
  } while (++k < product.depth);
  OCTAVO_UNROLL
  for (int r = 0; r < kAttentionRows; ++r) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) {
      settle(sums[r][i]);
      store(product.result + r * product.pitch + column + i * kLanes, sums[r][i]);
    }
  }
}

template <class Factors>
__attribute__((noinline)) void multiply_padded(const PaddedProduct& product) {
  const int64_t width = round_up(product.width, int64_t{kLanes});
  int64_t column = 0;
  for (; column + kFloatTileVectors * kLanes <= width; column += kFloatTileVectors * kLanes)
    multiply_padded_tile<Factors, kFloatTileVectors>(product, column);
  for (; column + 2 * kLanes <= width; column += 2 * kLanes)
    multiply_padded_tile<Factors, 2>(product, column);
  if (column < width) multiply_padded_tile<Factors, 1>(product, column);
}

OCTAVO_INLINE PaddedProduct times_keys(const AttentionTile& tile, const float* const* queries,
                                       int64_t depth) {
  return {queries, tile.keys, depth, tile.key_count, tile.key_pitch, tile.scores, kFloatTileVectors * kLanes};
}

OCTAVO_INLINE PaddedProduct times_values(const AttentionTile& tile, const float* const* weights,
                                         int64_t depth) {
  return {weights,      tile.values,         depth, tile.value_pitch, tile.value_pitch,
          tile.results, 8 * tile.value_pitch};
}

/// The total of a query whose every key is masked. Its result is zeros.
constexpr float kNoKeys = -1;

/// Turns the scaled products into weights that are not yet normalised, and gives each query's total. Each
/// pass takes all the queries, so that one's reduction overlaps the next one's work.
template <class ScaledProduct>
OCTAVO_INLINE void weigh_keys(const AttentionTile& shared, ScaledProduct scaled_product, float* totals) {
  constexpr float kNothing = -__builtin_inff();
  const AttentionTile tile = shared;  // A copy, which the stores cannot change.
  float tops[kAttentionRows];
  for (int r = 0; r < kAttentionRows; ++r) {
    float* scores = tile.scores + r * tile.key_pitch;
    const auto score = [&](int64_t at) {
      Floats sum = scaled_product(scores + at, r, at);
      for (int m = 0; m < tile.mask_count; ++m) sum += load<Floats>(tile.masks[m][r] + at);
      store(scores + at, sum);
      return sum;
    };
    tops[r] = reduce_row(tile.key_count, kNothing, score, [](auto a, auto b) { return max(a, b); });
  }
  for (int r = 0; r < kAttentionRows; ++r) {
    const double total =
        sum_row(tile.key_count, [scores = tile.scores + r * tile.key_pitch, top = tops[r]](int64_t at) {
          // Weights too small to matter become 0, as their products could be denormal, and slow.
          const Floats gap = load<Floats>(scores + at) - top,
                       weight = gap > -60.0f ? PowerOfTwo(gap, kLog2E).value() : Floats{};
          store(scores + at, weight);
          return weight;
        });
    totals[r] = tops[r] == kNothing ? kNoKeys : static_cast<float>(total);
  }
}

inline void attend(const AttentionTile& tile) {
  multiply_padded<FloatFactors>(times_keys(tile, tile.queries, tile.head_size));
  float totals[kAttentionRows];
  weigh_keys(
      tile, [scale = tile.scale](const float* sums, int, int64_t) { return load<Floats>(sums) * scale; },
      totals);
  const float* weights[kAttentionRows];
  for (int r = 0; r < kAttentionRows; ++r) weights[r] = tile.scores + r * tile.key_pitch;
  multiply_padded<FloatFactors>(times_values(tile, weights, tile.key_count));
  for (int r = 0; r < kAttentionRows; ++r) {
    float* result = tile.results + r * tile.value_pitch;
    for (int64_t i = 0; i < tile.value_pitch; i += kLanes)
      store(result + i, load<Floats>(result + i) * (totals[r] == kNoKeys ? 0 : 1 / totals[r]));
  }
}

}  // namespace
}  // namespace octavo::cpu
