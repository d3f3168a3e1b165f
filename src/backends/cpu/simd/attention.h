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

/// Each row of `left` has its elements `step` apart.
template <class Factors, int kRows, int N>
OCTAVO_INLINE void multiply_panel(TileRows left, int64_t step, const float* right, int64_t depth,
                                  TileRows result) {
  Ints sums[kRows][N]{};
  do {
    Ints row[N];
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) row[i] = load<Ints>(right + i * kLanes);
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) Factors::add(sums[r], splat<Ints>(load<int32_t>(left[r])), row);
    left.first += step, right += kPanelColumns;
  } while (--depth > 0);
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) settle(sums[r][i]), store(result[r] + i * kLanes, sums[r][i]);
  }
}

__attribute__((noinline)) inline void multiply_panels(TileRows left, Panels right, int64_t columns,
                                                      TileRows result) {
  for (int64_t column = 0; column < columns; column += kPanelColumns) {
    const auto vectors = static_cast<int>(min<int64_t>(ceil_div(columns - column, kLanes), kPanelVectors));
    with_constant_width<kPanelVectors>(vectors, [&]<int N>() __attribute__((always_inline)) {
      multiply_panel<FloatFactors, kAttentionRows, N>(left, 1, right.at(0, column), right.depth,
                                                      {result.first + column, result.pitch});
    });
  }
}

/// A vector of a token's elements from `at` on, with zeros after its last.
OCTAVO_INLINE Floats load_part(const float* token, int64_t at, int64_t size) {
  return at + kLanes <= size ? load<Floats>(token + at) : keep_first(load<Floats>(token + at), size - at, 0);
}

/// A tile or a vector that overhangs repeats the last token.
OCTAVO_INLINE const float* token_at(const Tokens& tokens, int64_t index) {
  return tokens.base + tokens.offsets[min(index, tokens.count - 1)];
}

OCTAVO_INLINE const float* mask_row(const AttentionBlock& block, int mask, int64_t query) {
  return block.masks[mask] + min(query, block.queries.count - 1) * block.mask_steps[mask];
}

/// Fetches what a block names for later in about that many calls, so that the misses never fill the queue.
class BlockFetch {
 public:
  OCTAVO_INLINE BlockFetch(const AttentionBlock& block, int64_t calls)
      : block_(block),
        tokens_(ceil_div(max(block.later[0].count, block.later[1].count), calls)),
        mask_floats_(ceil_div(max(block.later_mask_floats[0], block.later_mask_floats[1]), calls)) {}

  OCTAVO_INLINE void operator()() {
    for (const Tokens tokens : block_.later) {
      for (int64_t token = done_ * tokens_; token < min((done_ + 1) * tokens_, tokens.count); ++token)
        fetch(tokens.base + tokens.offsets[token], 0, tokens.size);
    }
    for (int m = 0; m < 2; ++m)
      fetch(block_.later_masks[m], done_ * mask_floats_,
            min((done_ + 1) * mask_floats_, block_.later_mask_floats[m]));
    ++done_;
  }

 private:
  OCTAVO_INLINE static void fetch(const float* floats, int64_t first, int64_t end) {
    for (; first < end; first += kCacheLine / 4) __builtin_prefetch(floats + first, 0, 2);
  }

  const AttentionBlock& block_;
  /// The share of a call.
  int64_t tokens_, mask_floats_;
  int64_t done_ = 0;
};

/// Makes a vector of tokens columns of a panel. elements(i, k) is a vector of the i-th token's elements from
/// the k-th on.
template <class Elements>
OCTAVO_INLINE void transpose_tokens(float* columns, int64_t depth, Elements elements) {
  for (int64_t k = 0; k < depth; k += kLanes, columns += kLanes * kPanelColumns) {
    Floats square[kLanes];
    for (int i = 0; i < kLanes; ++i) square[i] = elements(i, k);
    transpose(square);
    OCTAVO_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (k + i < depth) store(columns + i * kPanelColumns, square[i]);
    }
  }
}

/// The largest score of a query whose every key is masked. Its result is zeros.
constexpr float kNoKeys = -__builtin_inff();

inline void pack_floats(const AttentionHead& head, Panels keys, Panels values) {
  for (int64_t first = 0; first < head.keys.count; first += kLanes) {
    transpose_tokens(keys.at(0, first), keys.depth,
                     [&](int i, int64_t k) { return load<Floats>(token_at(head.keys, first + i) + k); });
  }
  const Tokens tokens = head.values;
  for (int64_t key = 0; key < values.depth; ++key) {
    for (int64_t column = 0; column < tokens.size; column += kLanes)
      store(values.at(key, column), load_part(tokens.base + tokens.offsets[key], column, tokens.size));
  }
}

/// The block's queries from `first` on.
inline void attend_tile(AttentionHead& head, const AttentionBlock& block, int64_t first) {
  const Panels keys{head.floats.keys, head.keys.size}, values{head.floats.values, head.keys.count};
  if (!head.floats.is_ready) pack_floats(head, keys, values);
  head.floats.is_ready = true;
  const TileRows queries{head.queries, head.query_pitch}, scores{head.scores, head.score_pitch},
      results{block.results + first * head.value_pitch, head.value_pitch};
  const float* masks[2][kAttentionRows];
  OCTAVO_UNROLL
  for (int r = 0; r < kAttentionRows; ++r) {
    const float* query = token_at(block.queries, first + r);
    for (int64_t at = 0; at < keys.depth; at += kLanes) store(queries[r] + at, load<Floats>(query + at));
    masks[0][r] = mask_row(block, 0, first + r), masks[1][r] = mask_row(block, 1, first + r);
  }
  multiply_panels(queries, keys, head.keys.count, scores);
  const RowNumbers tops = largest_in_rows<kAttentionRows>(
      head.keys.count,
      [&, count = head.mask_count, scale = head.scale](int r, int64_t at) __attribute__((always_inline)) {
        Floats score = load<Floats>(scores[r] + at) * scale;
        if (count > 0) score += load<Floats>(masks[0][r] + at);
        if (count > 1) score += load<Floats>(masks[1][r] + at);
        store(scores[r] + at, score);
        return score;
      });
  const RowNumbers totals =
      sum_rows<kAttentionRows>(head.keys.count, [&](int r, int64_t at) __attribute__((always_inline)) {
        // Weights too small to matter become 0, as their products could be denormal, and slow.
        const Floats gap = load<Floats>(scores[r] + at) - tops[r],
                     weight = gap > -60.0f ? PowerOfTwo(gap, kLog2E).value() : Floats{};
        store(scores[r] + at, weight);
        return weight;
      });
  multiply_panels(scores, values, head.values.size, results);
  for (int r = 0; r < kAttentionRows; ++r) {
    const float share = tops[r] == kNoKeys ? 0 : 1 / totals[r];
    for (int64_t at = 0; at < head.values.size; at += kLanes)
      store(results[r] + at, load<Floats>(results[r] + at) * share);
  }
}

inline void attend(AttentionHead& head, const AttentionBlock& block) {
  BlockFetch fetch(block, ceil_div(block.queries.count, kAttentionRows));
  for (int64_t first = 0; first < block.queries.count; first += kAttentionRows)
    fetch(), attend_tile(head, block, first);
}

}  // namespace
}  // namespace octavo::cpu
