#pragma once

// Moves evenly spaced elements between memory and a tile, converting them on the way. Each common spacing has
// a loop of its own, which the compiler can vectorise.

#include <algorithm>
#include <type_traits>

#include "base/transpose.h"
#include "expr/tile_loops.h"
#include "tensor/half.h"
#include "tensor/half_bits.h"

namespace octavo::expr {

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, To>) {
    return value;
  } else if constexpr (std::is_same_v<From, Half>) {
    return float_of_half_bits(value.bits);
  } else if constexpr (std::is_same_v<To, Half>) {
    return {half_bits_of(value)};
  } else if constexpr (std::is_same_v<From, float> && std::is_integral_v<To>) {
    return static_cast<To>(static_cast<int32_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <int kFromStep, class To, class From>
void gather_rows(Grid<const From> from, Grid<To> to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const From* __restrict source = from.first + row * from.row_step;
    To* __restrict target = to.first + row * to.row_step;
    for (int64_t i = 0; i < columns; ++i) target[i] = convert<To>(source[i * kFromStep]);
  }
}

template <class To, class From>
void move_elements(Grid<const From> from, Grid<To> to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const From* __restrict source = from.first + row * from.row_step;
    To* __restrict target = to.first + row * to.row_step;
    for (int64_t i = 0; i < columns; ++i)
      target[i * to.column_step] = convert<To>(source[i * from.column_step]);
  }
}

/// From a grid whose columns are contiguous to one whose rows are.
template <class T>
void transpose_grid(Grid<const T> from, Grid<T> to, int64_t rows, int64_t columns) {
  constexpr int64_t kSide = Transposer<T>::kSide;
  const int64_t height = rows / kSide * kSide, width = columns / kSide * kSide;
  for (int64_t column = 0; column < width; column += kSide) {
    for (int64_t row = 0; row < height; row += kSide) {
      Transposer<T>::transpose(from.first + column * from.column_step + row, from.column_step, kSide,
                               to.first + row * to.row_step + column, to.row_step);
    }
  }
  const auto move_rest = [&](int64_t row, int64_t column, int64_t end_row) {
    if (row == end_row || column == columns) return;
    move_elements<T, T>({from.first + row + column * from.column_step, 1, from.column_step},
                        {to.first + row * to.row_step + column, to.row_step, 1}, end_row - row,
                        columns - column);
  };
  move_rest(0, width, height);
  move_rest(height, 0, rows);
}

template <class To, class From>
void move_grid(Grid<const From> from, Grid<To> to, int64_t rows, int64_t columns) {
  if (from.is_dense(rows, columns) && to.is_dense(rows, columns))
    return gather_rows<1>(from, to, 1, rows * columns);
  if (from.column_step == 1 && to.column_step == 1) return gather_rows<1>(from, to, rows, columns);
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, float>) {
    if (from.row_step == 1 && to.column_step == 1 && rows >= Transposer<To>::kSide)
      return transpose_grid(from, to, rows, columns);
    if (from.column_step == 2 && to.column_step == 1) return gather_rows<2>(from, to, rows, columns);
  }
  if constexpr (std::is_same_v<To, From> && sizeof(To) == 1) {
    if (from.row_step == 1 && to.column_step == 1 && rows >= Transposer<uint8_t>::kSide) {
      return transpose_grid<uint8_t>({reinterpret_cast<const uint8_t*>(from.first), 1, from.column_step},
                                     {reinterpret_cast<uint8_t*>(to.first), to.row_step, 1}, rows, columns);
    }
  }
  move_elements(from, to, rows, columns);
}

}  // namespace octavo::expr
