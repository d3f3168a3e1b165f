#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/common.h"

namespace octavo::cuda {

struct ColumnPassForm {
  /// Those that share a multiprocessor.
  static constexpr int kBlocks = 3;
  /// A thread takes one run of channels, in this many rows at a time.
  static constexpr int kRun = 8, kRows = 4;

  EpilogueForm::Tensor input;
  EpilogueForm epilogue;
  /// Whether a thread may have more rows than that. The loop takes registers.
  int loops = false;
};

struct ColumnPassArgs {
  ir::OperandArgs input;
  int items = 0, rows = 0, channels = 0;
  /// Threads are numbered by band, line and run. A thread's rows are `lines` apart in its band. Where rows
  /// share a row of the operand, they are one band.
  int band_rows = 1;
  Divisor lines, runs;
  bool backwards = false;
  ir::EpilogueArgs epilogue;
};

}  // namespace octavo::cuda
