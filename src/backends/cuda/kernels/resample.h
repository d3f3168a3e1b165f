#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/common.h"
#include "ir/resample_tap.h"

namespace octavo::cuda {

struct ResampleForm {
  /// Those that share a multiprocessor.
  static constexpr int kBlocks = 3;
  /// The channels of a thread.
  static constexpr int kRun = 8;

  int height_taps = 1, width_taps = 1;
  EpilogueForm::Tensor input;
  EpilogueForm epilogue;
};

struct ResampleArgs {
  struct Axis {
    int input = 1;
    Divisor output;
    const ir::ResampleTap* taps = nullptr;
  };

  ir::OperandArgs input;
  int items = 0, channels = 0;
  /// Threads are numbered by image, band of `lines` lines, column and run of channels.
  int lines = 1;
  Divisor bands, runs;
  Axis height, width;
  ir::EpilogueArgs epilogue;
};

}  // namespace octavo::cuda
