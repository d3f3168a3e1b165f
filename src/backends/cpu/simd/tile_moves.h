#pragma once

// A region's loads, stores and reductions along rows, on whole vectors. The last vector of a row overlaps the
// one before it, so that nothing outside the row is touched.

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/rows.h"

namespace octavo::cpu {
namespace {

using expr::Grid;

/// Calls move(from, to) for each vector of each row, whose columns are at least kLanes, and have these steps.
template <int kFromStep, int kToStep, class From, class To, class Move>
OCTAVO_INLINE bool move_vectors(Grid<const From> from, Grid<To> to, int64_t rows, int64_t columns,
                                Move move) {
  // The longer loop goes inside.
  if (rows > columns / kLanes) {
    for (int64_t next = 0; next < columns; next += kLanes) {
      const int64_t at = min(next, columns - kLanes);
      const From* source = from.first + at * kFromStep;
      To* target = to.first + at * kToStep;
      for (int64_t row = 0; row < rows; ++row, source += from.row_step, target += to.row_step)
        move(source, target);
    }
    return true;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const From* source = from.first + row * from.row_step;
    To* target = to.first + row * to.row_step;
    for (int64_t at = 0; at + kLanes < columns; at += kLanes)
      move(source + at * kFromStep, target + at * kToStep);
    move(source + (columns - kLanes) * kFromStep, target + (columns - kLanes) * kToStep);
  }
  return true;
}

/// To contiguous rows, from contiguous rows or columns. False for any other grids.
template <class From, class To, class Read, class Write>
OCTAVO_INLINE bool move_converting(Grid<const From> from, Grid<To> to, int64_t rows, int64_t columns,
                                   Read read, Write write) {
  if (columns < kLanes || to.column_step != 1) return false;
  if (from.column_step == 1) {
    return move_vectors<1, 1>(from, to, rows, columns,
                              [=](const From* source, To* target) { write(target, read(source)); });
  }
  if (from.row_step != 1 || rows < kLanes) return false;
  for (int64_t next_column = 0; next_column < columns; next_column += kLanes) {
    for (int64_t next_row = 0; next_row < rows; next_row += kLanes) {
      const int64_t row = min(next_row, rows - kLanes), column = min(next_column, columns - kLanes);
      Floats square[kLanes];
      OCTAVO_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = read(from.first + (column + i) * from.column_step + row);
      transpose(square);
      OCTAVO_UNROLL
      for (int i = 0; i < kLanes; ++i) write(to.first + (row + i) * to.row_step + column, square[i]);
    }
  }
  return true;
}

template <size_t... kLane>
OCTAVO_INLINE Floats load_every_other(const float* from, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(load<Floats>(from), load<Floats>(from + kLanes - 1),
                                 (2 * kLane + (2 * kLane >= kLanes))...);
}

inline bool move_floats(Grid<const float> from, Grid<float> to, int64_t rows, int64_t columns) {
  constexpr auto kAll = std::make_index_sequence<kLanes>();
  if (columns < kLanes) return false;
#if defined(__AVX2__)
  if (from.column_step == 1 && to.column_step == 2) {
    return move_vectors<1, 2>(from, to, rows, columns, [&](const float* source, float* target) {
      const auto values = load<Floats>(source);
      store_even_lanes(target, zip_lanes<0>(values, values, kAll));
      store_even_lanes(target + kLanes, zip_lanes<kLanes / 2>(values, values, kAll));
    });
  }
#endif
  if (to.column_step != 1) return false;
  if (from.column_step == 0)
    return move_vectors<0, 1>(from, to, rows, columns,
                              [](const float* source, float* target) { store(target, floats(*source)); });
  if (from.column_step == 2)
    return move_vectors<2, 1>(from, to, rows, columns, [&](const float* source, float* target) {
      store(target, load_every_other(source, kAll));
    });
  return move_converting(
      from, to, rows, columns, [](const float* source) { return load<Floats>(source); },
      [](float* target, Floats values) { store(target, values); });
}

inline bool load_bytes(Grid<const uint8_t> from, Grid<float> to, int64_t rows, int64_t columns,
                       bool is_signed) {
  const auto read = [is_signed](const uint8_t* source) {
    return to_floats(is_signed ? load_signed(source) : load_unsigned(source));
  };
  return move_converting(from, to, rows, columns, read,
                         [](float* target, Floats values) { store(target, values); });
}

inline bool store_bytes(Grid<const float> from, Grid<uint8_t> to, int64_t rows, int64_t columns) {
  const auto write = [](uint8_t* target, Floats values) {
    // The low byte, as a signed one, which narrowing then leaves as it is.
    const Ints low = Ints(Words(__builtin_convertvector(values, Ints)) << 24) >> 24;
    const SignedBytes bytes = order_blocks(narrow_blocks<false>({low, low, low, low}, Shorts{}));
    __builtin_memcpy(target, &bytes, kLanes);
  };
  return move_converting(
      from, to, rows, columns, [](const float* source) { return load<Floats>(source); }, write);
}

/// A row's last vector may spill into the next row, which is written afterwards.
inline void blend_rows(const expr::RowBlend& shared) {
  const expr::RowBlend blend = shared;  // A copy, which the stores cannot change.
  const auto each_row = [&](auto weigh) __attribute__((always_inline)) {
    for (int64_t row = 0, first = 0; row < blend.rows; ++row, first += blend.columns) {
      const float* source = blend.source + (blend.start + row * blend.row_step + blend.offsets[row]);
      const Floats weight = floats(blend.weights[row]);
      for (int64_t at = 0; at < blend.columns; at += kLanes)
        store(blend.result + first + at, weigh(load<Floats>(source + at), weight, first + at));
    }
  };
  if (!blend.addend) return each_row([](Floats x, Floats weight, int64_t) { return x * weight; });
  each_row(
      [&](Floats x, Floats weight, int64_t at) { return fma(x, weight, load<Floats>(blend.addend + at)); });
}

/// Calls reduce(neutral, join) for a sum or a maximum, and says whether it was either.
template <class Reduce>
OCTAVO_INLINE bool with_reducer(expr::Opcode op, Reduce reduce) {
  if (op == expr::Opcode::Add) reduce(-0.0f, [](auto a, auto b) { return a + b; });
  // Only NaN fails the test, and max() already keeps a NaN in `b`.
  if (op == expr::Opcode::Max)
    reduce(-__builtin_inff(), [](auto a, auto b) { return a >= -__builtin_inff() ? max(a, b) : a; });
  return op == expr::Opcode::Add || op == expr::Opcode::Max;
}

inline bool reduce_each_row(expr::Opcode op, const float* terms, int64_t rows, int64_t columns,
                            float* totals) {
  constexpr int kRows = 4;
  return with_reducer(op, [&](float neutral, auto join) __attribute__((always_inline)) {
    int64_t first = 0;
    // Short rows cost little but the joining of their lanes, which a vector of rows shares.
    for (; columns <= 4 * kLanes && first + kLanes <= rows; first += kLanes) {
      const auto term = [&](int r, int64_t at) { return load<Floats>(terms + (first + r) * columns + at); };
      const RowNumbers found = reduce_rows<kLanes>(0, columns, neutral, term, join);
      store(totals + first, join(load<Floats>(totals + first), load<Floats>(found.numbers)));
    }
    for (; first < rows; first += kRows) {
      const auto term = [&](int r, int64_t at) {
        return load<Floats>(terms + min(first + r, rows - 1) * columns + at);
      };
      const RowNumbers found = reduce_rows<kRows>(0, columns, neutral, term, join);
      for (int r = 0; r < min<int64_t>(kRows, rows - first); ++r)
        totals[first + r] = join(totals[first + r], found[r]);
    }
  });
}

inline bool reduce_each_column(expr::Opcode op, const float* terms, int64_t rows, int64_t columns,
                               float* totals) {
  return with_reducer(op, [&](float, auto join) __attribute__((always_inline)) {
    for (int64_t at = 0; at < columns; at += kLanes) {
      // A tile's terms are joined before the total, which keeps the rounding of a long sum small.
      auto found = load<Floats>(terms + at);
      for (int64_t row = 1; row < rows; ++row) found = join(found, load<Floats>(terms + row * columns + at));
      store(totals + at, join(load<Floats>(totals + at), found));
    }
  });
}

}  // namespace
}  // namespace octavo::cpu
