#pragma once

// Attention whose factors are 16-bit integers, which multiply twice as fast as floats. Each row of a left
// factor and each column of a right one is scaled to the same length, so by Cauchy and Schwarz no sum can
// overflow. That leaves a typical element about 12 bits, where FP16 has 11.
//
// The values are taken about their means. What tokens share then costs no bits, and the roundings of many
// equal weights cannot add up.
//
// A lane holds elements i and i + kLanes of the depth, so that pairing them takes no shuffle.

#include "backends/cpu/simd/attention.h"

namespace octavo::cpu {
namespace {

constexpr float kShortLength = 32000, kLeastSquares = 1e-30f;

OCTAVO_INLINE int64_t paired_depth(int64_t depth) {
  return depth / (2 * kLanes) * kLanes + min<int64_t>(depth % (2 * kLanes), kLanes);
}

OCTAVO_INLINE Words pair_up(Floats low, Floats high) {
  return (Words(round_to_ints(low)) & 0xffff) | Words(round_to_ints(high)) << 16;
}

OCTAVO_INLINE float squares_of(const float* row, int64_t length) {
  const auto square = [row](int64_t at) { return load<Floats>(row + at) * load<Floats>(row + at); };
  return reduce_row(length, 0, square, [](auto a, auto b) { return a + b; });
}

inline float longest_row(const float* matrix, const int64_t* offsets, int64_t count, int64_t length) {
  float most = 0;
  for (int64_t i = 0; i < count; ++i) most = max(most, squares_of(matrix + offsets[i], length));
  return __builtin_sqrtf(most);
}

/// `squares` is at least the sum of the row's squares. Returns what a unit of the result stands for.
OCTAVO_INLINE float narrow_row(const float* from, int64_t depth, float squares, float* to) {
  const float length = __builtin_sqrtf(max(squares, kLeastSquares)), factor = kShortLength / length;
  const auto whole = [&](int64_t at) { return load<Floats>(from + at) * factor; };
  const auto part = [&](int64_t at) { return at < depth ? keep_first(whole(at), depth - at, 0) : Floats{}; };
  int64_t at = 0;
  for (; at + 2 * kLanes <= depth; at += 2 * kLanes, to += kLanes)
    store(to, pair_up(whole(at), whole(at + kLanes)));
  if (at < depth) store(to, pair_up(part(at), part(at + kLanes)));
  return length * (1 / kShortLength);
}

inline void narrow_columns(float* matrix, int64_t depth, int64_t pitch, float* units, float* means) {
  for (int64_t column = 0; column < pitch; column += kLanes) {
    Floats mean{};
    if (means) {
      for (int64_t k = 0; k < depth; ++k) mean += load<Floats>(matrix + k * pitch + column);
      mean /= static_cast<float>(depth);
      store(means + column, mean);
    }
    const auto row = [&](int64_t k) {
      return k < depth ? load<Floats>(matrix + k * pitch + column) - mean : Floats{};
    };
    Floats even = floats(kLeastSquares), odd{};
    for (int64_t k = 0; k < depth; k += 2)
      even = fma(row(k), row(k), even), odd = fma(row(k + 1), row(k + 1), odd);
    Floats length = even + odd;
    for (int i = 0; i < kLanes; ++i) length[i] = __builtin_sqrtf(length[i]);
    const Floats factor = kShortLength / length;
    store(units + column, length * (1 / kShortLength));
    for (int64_t pair = 0; pair < paired_depth(depth); ++pair) {
      const int64_t k = pair + pair / kLanes * kLanes;
      store(matrix + pair * pitch + column, pair_up(row(k) * factor, row(k + kLanes) * factor));
    }
  }
}

inline void attend_in_shorts(const AttentionTile& tile) {
  const auto sums_at = [](const float* at) { return to_floats(load<Ints>(at)); };
  const float* rows[kAttentionRows];
  float units[kAttentionRows];
  // The results' memory is free until the second product.
  for (int r = 0; r < kAttentionRows; ++r) {
    float* narrow = tile.results + r * tile.query_pitch;
    const float* query = tile.queries[r];
    units[r] = tile.scale * narrow_row(query, tile.head_size, squares_of(query, tile.head_size), narrow);
    rows[r] = narrow;
  }
  multiply_padded<ShortFactors>(times_keys(tile, rows, paired_depth(tile.head_size)));

  float totals[kAttentionRows];
  weigh_keys(
      tile,
      [&, key_units = tile.key_units](const float* sums, int r, int64_t at) {
        return sums_at(sums) * (load<Floats>(key_units + at) * units[r]);
      },
      totals);
  for (int r = 0; r < kAttentionRows; ++r) {
    float* weights = tile.scores + r * tile.key_pitch;
    // No weight is above 1, so their total bounds their squares.
    units[r] = narrow_row(weights, tile.key_count, totals[r], weights) / totals[r];
    rows[r] = weights;
  }
  multiply_padded<ShortFactors>(times_values(tile, rows, paired_depth(tile.key_count)));

  for (int r = 0; r < kAttentionRows; ++r) {
    float* result = tile.results + r * tile.value_pitch;
    for (int64_t i = 0; i < tile.value_pitch; i += kLanes) {
      const Floats unit = load<Floats>(tile.value_units + i) * units[r];
      store(result + i, totals[r] == kNoKeys
                            ? Floats{}
                            : fma(sums_at(result + i), unit, load<Floats>(tile.value_means + i)));
    }
  }
}

constexpr ShortAttention kShortAttention{longest_row, narrow_columns, attend_in_shorts};

}  // namespace
}  // namespace octavo::cpu
