#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

inline constexpr int kFloatConvRows = 4;

/// A thread makes one quad of channels in kFloatConvRows consecutive rows.
struct FloatConvArgs {
  ConvShape shape;
  ir::OperandArgs input;
  /// [tap][input of the group][4 * quads]
  const float* weights = nullptr;
  Divisor quads;
  ir::EpilogueArgs epilogue;
};

KernelEntry<FloatConvArgs> float_conv_kernel();

/// A thread makes one quad of channels in `pixels` neighbouring pixels of a line.
struct FloatDepthwiseForm {
  static constexpr int kThreads = 128;

  int window_height = 1, window_width = 1;
  /// Along the width, which is never dilated.
  int stride = 1;
  int pixels = 1;
  /// The input's, so that the loads of a line share one address.
  int pitch = 0;
  EpilogueForm::Tensor input;
  EpilogueForm epilogue;
};

struct FloatDepthwiseArgs {
  FloatConvArgs conv;
  /// Threads are numbered by image, line, strip of pixels and quad.
  Divisor strips;
  int items = 0;
};

}  // namespace octavo::cuda
