#pragma once

// The loops over a tile that a back end may supply for its own vectors.

#include "expr/opcode.h"

namespace octavo::expr {

/// The floats in the widest vector.
inline constexpr int kMostLanes = 16;

/// Evenly spaced elements.
template <class T>
struct Grid {
  T* first;
  int64_t row_step = 0, column_step = 1;

  bool is_dense(int64_t rows, int64_t columns) const {
    return (columns == 1 || column_step == 1) && (rows == 1 || row_step == columns);
  }
};

/// One opcode on a tile, whose result is dense. An operand's column step is 0 or 1, and it may repeat along
/// either axis. All three are readable.
struct FloatStep {
  Opcode op;
  Grid<const float> operands[3];
  float* result;
  int64_t rows, columns;
};

/// An opcode on dense integers, or a conversion to or from them. A Sum is a + b * factor.
struct IntegerStep {
  struct Run {
    const void* first;
    bool is_scalar;
  };

  Opcode op;
  Run operands[3];
  int64_t factor;
  void* result;
  int64_t count;
};

/// Rows that lie anywhere in memory, each times its weight, plus an optional dense tile: one tap of a
/// sampler. A row starts at `start`, plus `row_step` for each row before it, plus its offset.
struct RowBlend {
  const float* source;
  int64_t start, row_step;
  const int64_t* offsets;
  const float *weights, *addend;
  float* result;
  int64_t rows, columns;
};

/// By the opcodes' own definitions. They touch nothing past the last element.
void compute_floats_plainly(const FloatStep& step);
void blend_rows_plainly(const RowBlend& blend);

/// All but the first two may be null, or may return false for work that they leave to the interpreter's own
/// loops.
struct TileLoops {
  /// These may read and write a whole vector past the last element.
  void (*compute_floats)(const FloatStep& step) = compute_floats_plainly;
  void (*blend_rows)(const RowBlend& blend) = blend_rows_plainly;
  bool (*compute_integers)(const IntegerStep& step) = nullptr;
  /// These touch nothing outside their grids.
  bool (*move_floats)(Grid<const float> from, Grid<float> to, int64_t rows, int64_t columns) = nullptr;
  bool (*load_bytes)(Grid<const uint8_t> from, Grid<float> to, int64_t rows, int64_t columns,
                     bool is_signed) = nullptr;
  bool (*store_bytes)(Grid<const float> from, Grid<uint8_t> to, int64_t rows, int64_t columns) = nullptr;
  /// These combine each of some dense rows, or each of their columns, with its total. They may read, and the
  /// second may write, a whole vector past the last.
  using Reduce = bool(Opcode op, const float* terms, int64_t rows, int64_t columns, float* totals);
  Reduce *reduce_rows = nullptr, *reduce_columns = nullptr;
};

}  // namespace octavo::expr
