#pragma once

// Attention whose factors are 16-bit integers, which multiply twice as fast as floats. The rows of a left
// factor and the columns of a right one are scaled to lengths whose product is under 2^31, so by Cauchy and
// Schwarz no sum can overflow. That leaves a typical element about 12 bits, where FP16 has 11.
//
// The values are taken about their means. What tokens share then costs no bits, and the roundings of many
// equal weights cannot add up.
//
// Both products are transposed, so that each query has a lane. A softmax then goes down the rows and joins no
// lanes, which would take most of a short sequence's time.

#include "backends/cpu/simd/attention.h"

namespace octavo::cpu {
namespace {

constexpr float kShortLength = 32000, kLeastSquares = 1e-30f;

/// In 16 bits a score's error grows with the lengths of its factors. Up to this it stays near a thousandth.
constexpr float kLargestScore = 64;

/// Two vectors of a row, from `at` on, as one. Elements after the row's last are 0.
OCTAVO_INLINE Floats narrow_part(const float* row, int64_t at, int64_t size, float factor) {
  return Floats(narrow_to_shorts(round_to_ints(load_part(row, at, size) * factor),
                                 round_to_ints(load_part(row, at + kLanes, size) * factor)));
}

/// The keys share one unit. They can be twice as long as the queries, if no element then overflows.
inline void measure_keys(AttentionHead& head) {
  constexpr int kRows = 4;
  const Tokens keys = head.keys;
  Floats largest{};
  float most = kLeastSquares, total = 0;
  for (int64_t first = 0; first < head.keys.count; first += kRows) {
    const float* rows[kRows];
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = token_at(keys, first + r);
    Floats sums[kRows]{};
    for (int64_t at = 0; at < keys.size; at += kLanes) {
      OCTAVO_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Floats part = load_part(rows[r], at, keys.size), squares = part * part;
        sums[r] += squares, largest = max(largest, squares);
      }
    }
    const RowNumbers squares = join_lanes(sums, [](Floats a, Floats b) { return a + b; });
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) most = max(most, squares[r]), total += squares[r];
  }
  const float element = largest_in_rows<1>(kLanes, [&](int, int64_t) { return largest; })[0];
  // Only the total has kept any NaN.
  head.longest_key = total >= 0 ? __builtin_sqrtf(most) : total;
  head.key_unit = __builtin_sqrtf(max(most / 4, element)) / kShortLength;
  head.is_measured = true;
}

/// A lane holds the elements of two neighbouring keys.
inline void narrow_values(const AttentionHead& head, TileRows to) {
  const Tokens values = head.values;
  const int64_t count = head.keys.count;
  for (int64_t column = 0; column < values.size; column += kLanes) {
    const Ints wanted = Ints(keep_first(Floats(splat<Ints>(-1)), values.size - column, 0));
    Floats mean{};
    const auto for_pairs = [&](auto use) __attribute__((always_inline)) {
      const auto row = [&](int64_t key) {
        return Floats(load<Ints>(values.base + column + values.offsets[key]) & wanted) - mean;
      };
      for (int64_t key = 0; key + 1 < count; key += 2) use(row(key), row(key + 1));
      if (count % 2 != 0) use(row(count - 1), Floats{});
    };
    Floats sum{}, squares = floats(kLeastSquares);
    for_pairs([&](Floats a, Floats b) { sum += a + b; });
    mean = sum / static_cast<float>(count);
    for_pairs([&](Floats a, Floats b) { squares += fma(a, a, b * b); });
    const Floats length = square_root(squares), factor = kShortLength / length;
    store(head.value_means + column, mean);
    store(head.value_units + column, length * (1 / kShortLength));
    float* next = to.first + column;
    for_pairs([&](Floats a, Floats b) {
      store(next, (Words(round_to_ints(a * factor)) & 0xffff) | Words(round_to_ints(b * factor)) << 16);
      next += to.pitch;
    });
  }
}

OCTAVO_INLINE TileRows short_keys(const AttentionHead& head) {
  return {head.shorts.keys, round_up(ceil_div(head.keys.size, 2), kLanes)};
}

inline void pack_shorts(AttentionHead& head) {
  const Tokens keys = head.keys;
  const TileRows to = short_keys(head);
  const float factor = 1 / head.key_unit;
  for (int64_t key = 0; key < keys.count; ++key) {
    for (int64_t k = 0; k < to.pitch; k += kLanes)
      store(to.first + key * to.pitch + k,
            narrow_part(keys.base + keys.offsets[key], 2 * k, keys.size, factor));
  }
  narrow_values(head, {head.shorts.values, head.value_pitch});
  head.shorts.is_ready = true;
}

/// N vectors of a block's queries. Its scratch has a row of kPanelColumns for each key, or for each element.
template <int N>
class QueryPanel {
 public:
  OCTAVO_INLINE QueryPanel(const AttentionHead& head, const AttentionBlock& block, int64_t first)
      : head_(head), block_(block), first_(first), keys_(head.keys.count), scores_(head.scores) {}

  /// `lengths` are those of its queries.
  void attend(const Floats* lengths, BlockFetch& fetch) {
    narrow_queries(lengths);
    multiply(short_keys(head_), 1, keys_, head_.queries, ceil_div(head_.keys.size, 2), scores_, fetch);
    Row units, totals;
    each([&](int i) { units[i] = lengths[i] * (head_.scale * head_.key_unit / kShortLength); });
    head_.mask_count > 0 ? weigh_masked(units, totals) : weigh_unmasked(units, totals);
    narrow_weights(totals, units);
    multiply({head_.shorts.values, 1}, head_.value_pitch, head_.values.size, scores_, ceil_div(keys_, 2),
             head_.sums, fetch);
    store_results(totals, units);
  }

 private:
  using Row = Floats[N];

  template <class Use>
  OCTAVO_INLINE static void each(const Use& use) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) use(i);
  }
  OCTAVO_INLINE static float* at(float* rows, int64_t row, int i) {
    return rows + row * kPanelColumns + i * kLanes;
  }

  __attribute__((noinline)) static void multiply(TileRows left, int64_t step, int64_t rows,
                                                 const float* right, int64_t depth, float* result,
                                                 BlockFetch& fetch) {
    for_each_tile<kAttentionRows>(rows, [&]<int kRows>(int64_t row) __attribute__((always_inline)) {
      fetch();
      multiply_panel<ShortFactors, kRows, N>({left.first + row * left.pitch, left.pitch}, step, right, depth,
                                             {at(result, row, 0), kPanelColumns});
    });
  }

  void narrow_queries(const Floats* lengths) const {
    const Tokens queries = block_.queries;
    for (int i = 0; i < N; ++i) {
      const Floats factors = kShortLength / lengths[i];
      transpose_tokens(at(head_.queries, 0, i), ceil_div(queries.size, 2), [&](int lane, int64_t k) {
        return narrow_part(token_at(queries, first_ + i * kLanes + lane), 2 * k, queries.size, factors[lane]);
      });
    }
  }

  /// Turns the scores into weights of at most 1, and sums them.
  template <class Exponent>
  OCTAVO_INLINE void weigh(Row& totals, Exponent exponent) const {
    Row sums{};
    for (float *row = scores_, *end = at(row, keys_, 0); row != end; row += kPanelColumns) {
      each([&](int i) __attribute__((always_inline)) {
        // The floor is a weight that rounds to 0, and is not denormal.
        const Floats weight = rough_power_of_two(max(exponent(row + i * kLanes, i), floats(-64)));
        store(row + i * kLanes, weight), sums[i] += weight;
      });
    }
    each([&](int i) { totals[i] = sums[i]; });
  }

  void weigh_unmasked(const Row& units, Row& totals) const {
    Ints tops[N];
    each([&](int i) { tops[i] = splat<Ints>(INT32_MIN); });
    for (int64_t key = 0; key < keys_; ++key)
      each([&](int i) { tops[i] = max(tops[i], load<Ints>(at(scores_, key, i))); });
    Row factors, offsets;
    each([&](int i) { factors[i] = units[i] * kLog2E, offsets[i] = -to_floats(tops[i]) * factors[i]; });
    weigh(totals, [&](const float* score, int i) {
      return fma(to_floats(load<Ints>(score)), factors[i], offsets[i]);
    });
  }

  /// The total is 0 for a query that has no keys.
  void weigh_masked(const Row& units, Row& totals) const {
    Row tops;
    for (int i = 0; i < N; ++i) tops[i] = add_masks(i, units[i]);
    weigh(totals, [&](const float* score, int i) { return (load<Floats>(score) - tops[i]) * kLog2E; });
    each([&](int i) { totals[i] = tops[i] == kNoKeys ? Floats{} : totals[i]; });
  }

  /// Makes scores of the products of one vector of queries, and gives the largest of each.
  Floats add_masks(int i, Floats unit) const {
    const bool has_two = head_.mask_count > 1;
    const int64_t keys = keys_;
    Floats top = floats(kNoKeys);
    const auto add = [&, column = at(scores_, 0, i)](int64_t key, Floats mask)
                         __attribute__((always_inline)) {
                           const Floats score = fma(to_floats(load<Ints>(at(column, key, 0))), unit, mask);
                           store(at(column, key, 0), score), top = max(top, score);
                         };
    if (!has_two && block_.mask_steps[0] == 0) {
      for (int64_t key = 0; key < keys; ++key) add(key, floats(block_.masks[0][key]));
      return top;
    }
    const float* rows[2][kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int m = 0; m < 2; ++m) rows[m][lane] = mask_row(block_, m, first_ + i * kLanes + lane);
    }
    for (int64_t key = 0; key < keys; key += kLanes) {
      Floats square[kLanes];
      OCTAVO_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        square[lane] = load<Floats>(rows[0][lane] + key);
        if (has_two) square[lane] += load<Floats>(rows[1][lane] + key);
      }
      transpose(square);
      OCTAVO_UNROLL
      for (int k = 0; k < kLanes; ++k) {
        if (key + k < keys) add(key + k, square[k]);
      }
    }
    return top;
  }

  /// A lane then holds the weights of two neighbouring keys. It gives their units, as shares of the totals.
  void narrow_weights(const Row& totals, Row& units) const {
    Row factors;
    each([&](int i) {
      // No weight is above 1, so their total bounds their squares.
      factors[i] = kShortLength / square_root(max(totals[i], floats(1)));
      units[i] = 1.0f / (factors[i] * totals[i]);
    });
    float* const rows = scores_;
    each([&](int i) { store(at(rows, keys_, i), Floats{}); });
    // Adding 2^23 leaves the rounded number in the low bits.
    const auto rounded = [&](int64_t key, int i) {
      return Words(fma(load<Floats>(at(rows, key, i)), factors[i], floats(0x1p23f)));
    };
    for (int64_t key = 0, keys = keys_; key < keys; key += 2)
      each([&](int i) {
        store(at(rows, key / 2, i), (rounded(key, i) & 0xffff) | rounded(key + 1, i) << 16);
      });
  }

  void store_results(const Row& totals, const Row& units) const {
    const int64_t pitch = head_.value_pitch;
    for (int i = 0; i < N; ++i) {
      const Ints has_keys = totals[i] != 0;
      const Floats share = units[i];
      for (int64_t first = 0; first < head_.values.size; first += kLanes) {
        const float *unit = head_.value_units + first, *mean = head_.value_means + first;
        Floats square[kLanes];
        OCTAVO_UNROLL
        for (int k = 0; k < kLanes; ++k) {
          const Floats sum = to_floats(load<Ints>(at(head_.sums, first + k, i)));
          square[k] = has_keys ? fma(sum, share * unit[k], floats(mean[k])) : Floats{};
        }
        transpose(square);
        float* results = block_.results + (first_ + i * kLanes) * pitch + first;
        OCTAVO_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) store(results + lane * pitch, square[lane]);
      }
    }
  }

  const AttentionHead& head_;
  const AttentionBlock& block_;
  int64_t first_, keys_;
  float* scores_;
};

/// A block whose scores could be too large is left to the floats.
inline void attend_in_shorts(AttentionHead& head, const AttentionBlock& block) {
  if (!head.is_measured) measure_keys(head);
  const Tokens queries = block.queries;
  const int64_t vectors = ceil_div(queries.count, kLanes);
  Floats lengths[kAttentionBlock / kLanes];
  Ints is_small = splat<Ints>(head.scale > 0 ? -1 : 0);
  for (int64_t i = 0; i < vectors; ++i) {
    const float* rows[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) rows[lane] = token_at(queries, i * kLanes + lane);
    const RowNumbers squares = sum_rows<kLanes>(queries.size, [&](int r, int64_t at) {
      return load<Floats>(rows[r] + at) * load<Floats>(rows[r] + at);
    });
    lengths[i] = square_root(load<Floats>(squares.numbers) + kLeastSquares);
    is_small &= lengths[i] * head.longest_key * head.scale <= kLargestScore;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    if (!is_small[lane]) return attend(head, block);
  }
  if (!head.shorts.is_ready) pack_shorts(head);
  BlockFetch fetch(
      block, ceil_div(vectors, kPanelVectors) * ceil_div(head.keys.count + head.values.size, kAttentionRows));
  for (int64_t i = 0; i < vectors; i += kPanelVectors) {
    with_constant_width<kPanelVectors>(
        static_cast<int>(min<int64_t>(vectors - i, kPanelVectors)),
        [&]<int N>() { QueryPanel<N>(head, block, i * kLanes).attend(lengths + i, fetch); });
  }
}

}  // namespace
}  // namespace octavo::cpu
