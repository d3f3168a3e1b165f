#pragma once

#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

/// A thread makes one quad of channels in this many neighbouring pixels of one line.
inline constexpr int kDepthwisePixels = 8;

struct DepthwiseArgs {
  ConvShape shape;
  ByteInput input;
  /// [tap row][word][4 * quads]. A word holds one channel's weights for four neighbouring taps.
  const uint32_t* weights = nullptr;
  int words_per_tap_row = 1;
  int items = 0;
  Divisor quads, strips;
  /// If set, the epilogue is a Requantization with no residual, whose scales are read from `epilogue`.
  bool requantizes = false;
  Saturation saturation = Saturation::Signed;
  runtime::EpilogueArgs epilogue;
};

/// For an undilated width axis with a stride of 1 or 2.
KernelEntry<DepthwiseArgs> depthwise_kernel(int stride);

}  // namespace octavo::cuda
