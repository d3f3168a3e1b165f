#pragma once

#include <type_traits>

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
  /// The pitch of `right` and of `result`: a whole number of vectors.
  int64_t width;
  float* result;
};

OCTAVO_INLINE Floats dot_floats(Floats sums, Floats left, Floats right) { return fma(left, right, sums); }

template <class Vector, auto kDot, int N>
OCTAVO_INLINE void multiply_padded_tile(const PaddedProduct& product, int64_t column) {
  using Element = std::remove_reference_t<decltype(Vector{}[0])>;
  Vector sums[kAttentionRows][N]{};
  const float* right = product.right + column;
  int64_t k = 0;
  do {
    Vector row[N];
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) row[i] = load<Vector>(right + i * kLanes);
    OCTAVO_UNROLL
    for (int r = 0; r < kAttentionRows; ++r) {
      const auto factor = splat<Vector>(load<Element>(product.left[r] + k));
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) sums[r][i] = kDot(sums[r][i], factor, row[i]);
    }
    right += product.width;
  } while (++k < product.depth);
  OCTAVO_UNROLL
  for (int r = 0; r < kAttentionRows; ++r) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<Vector, Ints>) settle(sums[r][i]);
      store(product.result + r * product.width + column + i * kLanes, sums[r][i]);
    }
  }
}

template <class Vector, auto kDot>
__attribute__((noinline)) void multiply_padded(const PaddedProduct& product) {
  int64_t column = 0;
  for (; column + kFloatTileVectors * kLanes <= product.width; column += kFloatTileVectors * kLanes)
    multiply_padded_tile<Vector, kDot, kFloatTileVectors>(product, column);
  for (; column + 2 * kLanes <= product.width; column += 2 * kLanes)
    multiply_padded_tile<Vector, kDot, 2>(product, column);
  if (column < product.width) multiply_padded_tile<Vector, kDot, 1>(product, column);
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
                       weight = gap > -60.0f ? power_of_two(gap * kLog2E) : Floats{};
          store(scores + at, weight);
          return weight;
        });
    totals[r] = tops[r] == kNothing ? kNoKeys : static_cast<float>(total);
  }
}

inline void attend(const AttentionTile& tile) {
  multiply_padded<Floats, dot_floats>({tile.queries, tile.keys, tile.head_size, tile.key_pitch, tile.scores});
  float totals[kAttentionRows];
  weigh_keys(
      tile, [scale = tile.scale](const float* sums, int, int64_t) { return load<Floats>(sums) * scale; },
      totals);
  const float* weights[kAttentionRows];
  for (int r = 0; r < kAttentionRows; ++r) weights[r] = tile.scores + r * tile.key_pitch;
  multiply_padded<Floats, dot_floats>({weights, tile.values, tile.key_count, tile.value_pitch, tile.results});
  for (int r = 0; r < kAttentionRows; ++r) {
    float* result = tile.results + r * tile.value_pitch;
    for (int64_t i = 0; i < tile.value_pitch; i += kLanes)
      store(result + i, load<Floats>(result + i) * (totals[r] == kNoKeys ? 0 : 1 / totals[r]));
  }
}

}  // namespace
}  // namespace octavo::cpu
