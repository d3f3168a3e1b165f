#pragma once

// The loops over a tile that a back end may supply for its own vectors.

#include "expr/opcode.h"

namespace octavo::expr {

/// The floats in the widest vector.
inline constexpr int kMostLanes = 16;

struct FloatOperand {
  const float* data;
  /// Whether it is one number, stored kMostLanes times.
  bool is_scalar;
};

/// Computes one opcode of three readable operands. It may read and write whole vectors past `count`.
using FloatStep = void(Opcode op, const FloatOperand* operands, float* result, int64_t count);

/// By the opcodes' own definitions. It touches nothing past `count`.
FloatStep compute_floats_plainly;

/// Evenly spaced elements.
template <class T>
struct Grid {
  T* first;
  int64_t row_step = 0, column_step = 1;

  bool is_dense(int64_t rows, int64_t columns) const {
    return (columns == 1 || column_step == 1) && (rows == 1 || row_step == columns);
  }
};

/// All but the first may be null, or may return false for work that they leave to the interpreter's own
/// loops.
struct TileLoops {
  FloatStep* compute_floats;
  /// These touch nothing outside their grids.
  bool (*move_floats)(Grid<const float> from, Grid<float> to, int64_t rows, int64_t columns) = nullptr;
  bool (*load_bytes)(Grid<const uint8_t> from, Grid<float> to, int64_t rows, int64_t columns,
                     bool is_signed) = nullptr;
  bool (*store_bytes)(Grid<const float> from, Grid<uint8_t> to, int64_t rows, int64_t columns) = nullptr;
  /// Combines each of some dense rows with its total. It may read a whole vector past the last.
  bool (*reduce_floats)(Opcode op, const float* terms, int64_t rows, int64_t columns,
                        float* totals) = nullptr;
};

}  // namespace octavo::expr
