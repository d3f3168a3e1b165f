#pragma once

// A few rows of floats at a time: transposing them, reducing them, and normalising them.

#include <utility>

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/activation.h"

namespace octavo::cpu {
namespace {

template <int kFirst, size_t... kLane>
OCTAVO_INLINE Floats every_other_lane(Floats a, Floats b, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
}

template <int kFirst, size_t... kLane>
OCTAVO_INLINE Floats zip_lanes(Floats a, Floats b, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}

/// Each round rotates the bits of an element's position by one, until row and column have changed places.
OCTAVO_INLINE void transpose(Floats (&square)[kLanes]) {
  constexpr auto kAll = std::make_index_sequence<kLanes>();
  OCTAVO_UNROLL
  for (int round = 1; round < kLanes; round *= 2) {
    Floats next[kLanes];
    OCTAVO_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = zip_lanes<0>(square[i], square[i + kLanes / 2], kAll);
      next[2 * i + 1] = zip_lanes<kLanes / 2>(square[i], square[i + kLanes / 2], kAll);
    }
    OCTAVO_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

/// A number for each of a few rows.
struct RowNumbers {
  OCTAVO_INLINE float operator[](int row) const { return numbers[row]; }
  float numbers[kLanes < 8 ? 8 : kLanes];
};

/// Joins the lanes of each vector. Rows share the shuffles, and each is joined in the same order.
template <int kRows, class Join>
OCTAVO_INLINE RowNumbers join_lanes(Floats (&rows)[kRows], Join join) {
  constexpr auto kAll = std::make_index_sequence<kLanes>();
  int count = kRows;
  OCTAVO_UNROLL
  for (int width = kLanes; width > 1; width /= 2, count = (count + 1) / 2) {
    OCTAVO_UNROLL
    for (int i = 0; i < kRows; i += 2) {
      if (i >= count) continue;
      const Floats a = rows[i], b = rows[min(i + 1, count - 1)];
      rows[i / 2] = join(every_other_lane<0>(a, b, kAll), every_other_lane<1>(a, b, kAll));
    }
  }
  RowNumbers result;
  OCTAVO_UNROLL
  for (int i = 0; i < kRows; i += kLanes) store(result.numbers + i, rows[i / kLanes]);
  return result;
}

/// Joins term(row, at) for each vector from `first` to `end`, and then the lanes. Taking several rows at once
/// hides the latency of each, and shares the cost of the loop, which matters where they are short.
template <int kRows, class Term, class Join>
OCTAVO_INLINE RowNumbers reduce_rows(int64_t first, int64_t end, float neutral, Term term, Join join) {
  Floats totals[kRows];
  OCTAVO_UNROLL
  for (Floats& total : totals) total = floats(neutral);
  int64_t at = first;
  for (; at + kLanes <= end; at += kLanes) {
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) totals[r] = join(totals[r], term(r, at));
  }
  if (at < end) {
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) totals[r] = join(totals[r], keep_first(term(r, at), end - at, neutral));
  }
  return join_lanes(totals, join);
}

template <int kRows, class Term>
OCTAVO_INLINE RowNumbers largest_in_rows(int64_t length, Term term) {
  return reduce_rows<kRows>(0, length, -__builtin_inff(), term, [](Floats a, Floats b) { return max(a, b); });
}

/// Long rows are summed in pieces, which keeps the rounding small.
template <int kRows, class Term>
OCTAVO_INLINE RowNumbers sum_rows(int64_t length, Term term) {
  constexpr int64_t kPiece = 128 * kLanes;
  RowNumbers sums{};
  for (int64_t first = 0; first < length; first += kPiece) {
    const RowNumbers piece = reduce_rows<kRows>(first, min(first + kPiece, length), 0, term,
                                                [](Floats a, Floats b) { return a + b; });
    OCTAVO_UNROLL
    for (int i = 0; i < kRows; i += kLanes)
      store(sums.numbers + i, load<Floats>(sums.numbers + i) + load<Floats>(piece.numbers + i));
  }
  return sums;
}

inline void normalise(const NormRows& shared) {
  const NormRows norm = shared;  // A copy, which the stores cannot change.
  const float share = 1 / static_cast<float>(norm.length);
  for (int64_t first = 0; first < norm.row_count; first += kNormRows) {
    const float* rows[kNormRows];
    float means[kNormRows]{}, factors[kNormRows];
    OCTAVO_UNROLL
    for (int r = 0; r < kNormRows; ++r)
      rows[r] = norm.first + min(first + r, norm.row_count - 1) * norm.pitch;
    const auto deviation = [&](int r, int64_t at) { return load<Floats>(rows[r] + at) - means[r]; };
    if (norm.centred) {
      // Measuring from the first element keeps a large common offset out of the rounding.
      OCTAVO_UNROLL
      for (int r = 0; r < kNormRows; ++r) means[r] = rows[r][0];
      const RowNumbers sums = sum_rows<kNormRows>(norm.length, deviation);
      OCTAVO_UNROLL
      for (int r = 0; r < kNormRows; ++r) means[r] += sums[r] * share;
    }
    const RowNumbers squares = sum_rows<kNormRows>(
        norm.length, [&](int r, int64_t at) { return deviation(r, at) * deviation(r, at); });
    OCTAVO_UNROLL
    for (int r = 0; r < kNormRows; ++r) factors[r] = 1 / __builtin_sqrtf(squares[r] * share + norm.epsilon);
    const int64_t lead = norm.row_count * norm.pitch;
    for (int64_t at = 0; at < norm.length; at += kLanes) {
      OCTAVO_UNROLL
      for (int r = 0; r < kNormRows; ++r) {
        store(norm.results + (first + r) * norm.result_pitch + at, deviation(r, at) * factors[r]);
        __builtin_prefetch(rows[r] + lead + at, 0, 2);
      }
    }
  }
}

}  // namespace
}  // namespace octavo::cpu
