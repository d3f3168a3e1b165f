#pragma once

// Attention on floats, and what it shares with that on 16-bit integers. An element of a factor is a float, or
// a pair of such integers in its place. A right factor is packed in panels, each of which a tile reads from
// start to end.

#include "backends/cpu/simd/multiply_floats.h"
#include "backends/cpu/simd/rows.h"

namespace octavo::cpu {
namespace {

constexpr int64_t kPanelColumns = kPanelVectors * kLanes;

/// A right factor, as [panel][depth][column].
struct Panels {
  float* data;
  /// At least 1.
  int64_t depth;

  OCTAVO_INLINE float* at(int64_t k, int64_t column) const {
    return data + (column / kPanelColumns * depth + k) * kPanelColumns + column % kPanelColumns;
  }
};

/// A tile's rows of a left factor or a result.
struct TileRows {
  float* first;
  int64_t pitch;

  OCTAVO_INLINE float* operator[](int row) const { return first + row * pitch; }
};

template <class Factors, int N>
OCTAVO_INLINE void multiply_panel(TileRows left, const float* right, int64_t depth, TileRows result) {
  Ints sums[kAttentionRows][N]{};
  int64_t k = 0;
  do {
    Ints row[N];
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) row[i] = load<Ints>(right + i * kLanes);
    OCTAVO_UNROLL
    for (int r = 0; r < kAttentionRows; ++r)
      Factors::add(sums[r], splat<Ints>(load<int32_t>(left[r] + k)), row);
    right += kPanelColumns;
  } while (++k < depth);
  OCTAVO_UNROLL
  for (int r = 0; r < kAttentionRows; ++r) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) settle(sums[r][i]), store(result[r] + i * kLanes, sums[r][i]);
  }
}

template <class Factors>
__attribute__((noinline)) void multiply_panels(TileRows left, Panels right, int64_t columns,
                                               TileRows result) {
  for (int64_t column = 0; column < columns; column += kPanelColumns) {
    const auto vectors = static_cast<int>(min<int64_t>(ceil_div(columns - column, kLanes), kPanelVectors));
    with_constant_width<kPanelVectors>(vectors, [&]<int N>() __attribute__((always_inline)) {
      multiply_panel<Factors, N>(left, right.at(0, column), right.depth,
                                 {result.first + column, result.pitch});
    });
  }
}

/// A vector of a token's elements from `at` on, with zeros after its last.
OCTAVO_INLINE Floats load_part(const float* token, int64_t at, int64_t size) {
  return at + kLanes <= size ? load<Floats>(token + at) : keep_first(load<Floats>(token + at), size - at, 0);
}

/// Makes each key a column. elements(key, k) is a vector of its elements from the k-th on. The last key also
/// fills the rest of its vector of columns.
template <class Elements>
OCTAVO_INLINE void transpose_keys(const AttentionHead& head, Panels to, Elements elements) {
  const Tokens keys = head.keys;
  for (int64_t first = 0, count = head.key_count; first < count; first += kLanes) {
    for (int64_t k = 0; k < to.depth; k += kLanes) {
      Floats square[kLanes];
      for (int i = 0; i < kLanes; ++i)
        square[i] = elements(keys.base + keys.offsets[min(first + i, count - 1)], k);
      transpose(square);
      float* rows = to.at(k, first);
      OCTAVO_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (k + i < to.depth) store(rows + i * kPanelColumns, square[i]);
      }
    }
  }
}

/// Stores each score, which is its scaled product plus its masks, and gives the largest of each query's.
template <class ScaledProduct>
OCTAVO_INLINE RowNumbers apply_masks(const AttentionHead& head, const AttentionTile& tile,
                                     ScaledProduct scaled_product) {
  const TileRows scores{head.scores, head.score_pitch};
  return largest_in_rows<kAttentionRows>(
      head.key_count, [&, masks = head.mask_count](int r, int64_t at) __attribute__((always_inline)) {
        Floats score = scaled_product(scores[r] + at, r);
        if (masks > 0) score += load<Floats>(tile.masks[0][r] + at);
        if (masks > 1) score += load<Floats>(tile.masks[1][r] + at);
        store(scores[r] + at, score);
        return score;
      });
}

/// The largest score of a query whose every key is masked. Its result is zeros.
constexpr float kNoKeys = -__builtin_inff();

inline void pack_floats(const AttentionHead& head, Panels keys, Panels values) {
  transpose_keys(head, keys, [](const float* key, int64_t k) { return load<Floats>(key + k); });
  const Tokens tokens = head.values;
  for (int64_t key = 0; key < values.depth; ++key) {
    for (int64_t column = 0; column < tokens.size; column += kLanes)
      store(values.at(key, column), load_part(tokens.base + tokens.offsets[key], column, tokens.size));
  }
}

inline void attend(AttentionHead& head, const AttentionTile& tile) {
  const Panels keys{head.floats.keys, head.keys.size}, values{head.floats.values, head.key_count};
  if (!head.floats.is_ready) pack_floats(head, keys, values);
  head.floats.is_ready = true;
  const TileRows queries{head.queries, head.query_pitch}, scores{head.scores, head.score_pitch},
      results{tile.results, head.value_pitch};
  for (int64_t at = 0; at < keys.depth; at += kLanes) {
    OCTAVO_UNROLL
    for (int r = 0; r < kAttentionRows; ++r) store(queries[r] + at, load<Floats>(tile.queries[r] + at));
  }
  multiply_panels<FloatFactors>(queries, keys, head.key_count, scores);
  const RowNumbers tops = apply_masks(
      head, tile, [scale = head.scale](const float* sums, int) { return load<Floats>(sums) * scale; });
  const RowNumbers totals =
      sum_rows<kAttentionRows>(head.key_count, [&](int r, int64_t at) __attribute__((always_inline)) {
        // Weights too small to matter become 0, as their products could be denormal, and slow.
        const Floats gap = load<Floats>(scores[r] + at) - tops[r],
                     weight = gap > -60.0f ? PowerOfTwo(gap, kLog2E).value() : Floats{};
        store(scores[r] + at, weight);
        return weight;
      });
  multiply_panels<FloatFactors>(scores, values, head.values.size, results);
  for (int r = 0; r < kAttentionRows; ++r) {
    const float share = tops[r] == kNoKeys ? 0 : 1 / totals[r];
    for (int64_t at = 0; at < head.values.size; at += kLanes)
      store(results[r] + at, load<Floats>(results[r] + at) * share);
  }
}

}  // namespace
}  // namespace octavo::cpu
