#pragma once

// Attention whose factors are 16-bit integers, which multiply twice as fast as floats. The rows of a left
// factor and the columns of a right one are scaled to lengths whose product is under 2^31, so by Cauchy and
// Schwarz no sum can overflow. That leaves a typical element about 12 bits, where FP16 has 11.
//
// The values are taken about their means. What tokens share then costs no bits, and the roundings of many
// equal weights cannot add up.

#include "backends/cpu/simd/attention.h"

namespace octavo::cpu {
namespace {

constexpr float kShortLength = 32000, kLeastSquares = 1e-30f;

/// In 16 bits a score's error grows with the lengths of its factors. Up to this it stays near a thousandth.
constexpr float kLargestScore = 64;

// A tile's rows fit one vector. Short sequences would otherwise wait for scalar roots and quotients.
static_assert(kAttentionRows <= kLanes);
OCTAVO_INLINE Floats lanes_of(const RowNumbers& numbers) { return load<Floats>(&numbers); }
OCTAVO_INLINE RowNumbers numbers_of(Floats lanes) { return load<RowNumbers>(&lanes); }

/// Two vectors of a row, from `at` on, as one. Elements after the row's last are 0.
OCTAVO_INLINE Floats narrow_part(const float* row, int64_t at, int64_t size, float factor) {
  return Floats(narrow_to_shorts(round_to_ints(load_part(row, at, size) * factor),
                                 round_to_ints(load_part(row, at + kLanes, size) * factor)));
}

/// Scales rows of the given lengths to kShortLength. A row may be rewritten in its place.
template <class Rows>
OCTAVO_INLINE void narrow_rows(const Rows& from, int64_t size, Floats lengths, TileRows to) {
  const RowNumbers factors = numbers_of(kShortLength / lengths);
  const auto narrow = [&](int64_t at, int64_t end) __attribute__((always_inline)) {
    OCTAVO_UNROLL
    for (int r = 0; r < kAttentionRows; ++r)
      store(to[r] + at / 2, narrow_part(from[r] + at, 0, end, factors[r]));
  };
  int64_t at = 0;
  for (; at + 2 * kLanes <= size; at += 2 * kLanes) narrow(at, 2 * kLanes);
  if (at < size) narrow(at, size - at);
}

/// The keys share one unit. They can be twice as long as the queries, if no element then overflows.
inline void measure_keys(AttentionHead& head) {
  constexpr int kRows = 4;
  const Tokens keys = head.keys;
  Floats largest{};
  float most = kLeastSquares, total = 0;
  for (int64_t first = 0; first < head.key_count; first += kRows) {
    const float* rows[kRows];
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = keys.base + keys.offsets[min(first + r, head.key_count - 1)];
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
inline void narrow_values(const AttentionHead& head, Panels to) {
  const Tokens values = head.values;
  const int64_t count = head.key_count;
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
    float* next = to.at(0, column);
    for_pairs([&](Floats a, Floats b) {
      store(next, (Words(round_to_ints(a * factor)) & 0xffff) | Words(round_to_ints(b * factor)) << 16);
      next += kPanelColumns;
    });
  }
}

inline void pack_shorts(const AttentionHead& head, Panels keys, Panels values) {
  transpose_keys(head, keys,
                 [size = head.keys.size, factor = 1 / head.key_unit](const float* key, int64_t k) {
                   return narrow_part(key, 2 * k, size, factor);
                 });
  narrow_values(head, values);
}

/// Turns the products, in the given units, into weights of at most 1. Gives each query's total, or 0 if it
/// has no keys.
OCTAVO_INLINE Floats weigh_keys(const AttentionHead& head, const AttentionTile& tile, Floats units) {
  const TileRows scores{head.scores, head.score_pitch};
  const auto sums_at = [](const float* at) { return to_floats(load<Ints>(at)); };
  const auto weigh = [&](auto exponent) __attribute__((always_inline)) {
    return lanes_of(
        sum_rows<kAttentionRows>(head.key_count, [&](int r, int64_t at) __attribute__((always_inline)) {
          // The floor is a weight that rounds to 0, and is not denormal.
          const Floats weight = rough_power_of_two(max(exponent(scores[r] + at, r), floats(-64)));
          store(scores[r] + at, weight);
          return weight;
        }));
  };
  if (head.mask_count > 0) {
    const RowNumbers tops = apply_masks(
        head, tile, [&, unit = numbers_of(units)](const float* at, int r) { return sums_at(at) * unit[r]; });
    const Floats totals =
        weigh([&](const float* at, int r) { return (load<Floats>(at) - tops[r]) * kLog2E; });
    return lanes_of(tops) == kNoKeys ? Floats{} : totals;
  }
  const RowNumbers tops = largest_in_rows<kAttentionRows>(
      head.key_count, [&](int r, int64_t at) { return sums_at(scores[r] + at); });
  const RowNumbers factors = numbers_of(units * kLog2E),
                   offsets = numbers_of(-lanes_of(tops) * (units * kLog2E));
  return weigh(
      [&](const float* at, int r) { return fma(sums_at(at), floats(factors[r]), floats(offsets[r])); });
}

/// A tile whose scores could be too large is left to the floats.
inline void attend_in_shorts(AttentionHead& head, const AttentionTile& tile) {
  if (!head.is_measured) measure_keys(head);
  const RowNumbers squares = sum_rows<kAttentionRows>(head.keys.size, [&](int r, int64_t at) {
    return load<Floats>(tile.queries[r] + at) * load<Floats>(tile.queries[r] + at);
  });
  const Floats lengths = square_root(lanes_of(squares) + kLeastSquares);
  const RowNumbers bounds = numbers_of(lengths * head.longest_key * head.scale);
  for (int r = 0; r < kAttentionRows; ++r) {
    if (!(head.scale > 0 && bounds[r] <= kLargestScore)) return attend(head, tile);
  }
  const Panels keys{head.shorts.keys, ceil_div(head.keys.size, 2)},
      values{head.shorts.values, ceil_div(head.key_count, 2)};
  if (!head.shorts.is_ready) pack_shorts(head, keys, values);
  head.shorts.is_ready = true;

  const TileRows queries{head.queries, head.query_pitch}, scores{head.scores, head.score_pitch},
      results{tile.results, head.value_pitch};
  narrow_rows(tile.queries, head.keys.size, lengths, queries);
  multiply_panels<ShortFactors>(queries, keys, head.key_count, scores);
  const Floats totals = weigh_keys(head, tile, lengths * (head.scale * head.key_unit / kShortLength));
  // No weight is above 1, so their total bounds their squares.
  const Floats weight_lengths = square_root(max(totals, floats(1)));
  const RowNumbers units = numbers_of(weight_lengths / (kShortLength * totals)), sums = numbers_of(totals);
  narrow_rows(scores, head.key_count, weight_lengths, scores);
  multiply_panels<ShortFactors>(scores, values, head.values.size, results);

  for (int64_t at = 0, size = head.values.size; at < size; at += kLanes) {
    const auto unit = load<Floats>(head.value_units + at), mean = load<Floats>(head.value_means + at);
    OCTAVO_UNROLL
    for (int r = 0; r < kAttentionRows; ++r) {
      const Floats result = fma(to_floats(load<Ints>(results[r] + at)), unit * units[r], mean);
      store(results[r] + at, sums[r] == 0 ? Floats{} : result);
    }
  }
}

}  // namespace
}  // namespace octavo::cpu
