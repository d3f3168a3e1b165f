#pragma once

#include <array>

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

inline constexpr int kDepthwiseThreads = 128;

/// A thread makes one quad of channels in `pixels` neighbouring pixels of each of its lines.
struct DepthwiseTile {
  /// Along the width, which is never dilated.
  int stride;
  /// The sides of a window whose code is straight-line. 0 takes any window.
  int window_height = 0, window_width = 0;
  /// Lines share the input that they read, so more than one needs the same stride along the height,
  /// undilated.
  int lines = 1;
  int pixels = 8;

  constexpr int blocks_per_multiprocessor() const {
    return window_height * window_width > 9 ? 3 : lines * pixels > 8 ? 4 : 5;
  }
};

/// Those compiled with Octavo. One that has a window takes only an epilogue with no operand and one output of
/// whole quads.
inline constexpr std::array<DepthwiseTile, 8> kDepthwiseTiles{
    {{1, 3, 3, 2}, {1, 3, 3}, {2, 3, 3}, {1, 5, 5, 2}, {2, 5, 5}, {1, 7, 7, 2}, {1}, {2}}};

struct DepthwiseForm {
  DepthwiseTile tile;
  int is_signed = true, pitch = 0;
  EpilogueForm epilogue;
};

struct DepthwiseArgs {
  ConvShape shape;
  ByteInput input;
  /// [tap row][word][4 * quads]. A word holds one channel's weights for four neighbouring taps.
  const uint4* weights = nullptr;
  int words_per_tap_row = 1;
  int items = 0;
  /// Threads are numbered by image, band of lines, strip of pixels and quad.
  Divisor bands, strips, quads;
  /// If set, the epilogue is a Requantization with no residual, whose scales are read from `epilogue`.
  bool requantizes = false;
  Saturation saturation = Saturation::Signed;
  bool backwards = false;
  ir::EpilogueArgs epilogue;
};

/// `tile` is an index into kDepthwiseTiles.
KernelEntry<DepthwiseArgs> depthwise_kernel(int tile);

}  // namespace octavo::cuda
