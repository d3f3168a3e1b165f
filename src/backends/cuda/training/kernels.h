#pragma once

#include "backends/cuda/kernels/common.h"

namespace octavo::cuda {

/// An ops::Pooling or its gradient, with a thread for each element of the result. The axes are those of the
/// result: for the gradient, `input` is the pooled size.
struct PoolingArgs {
  const float* input;
  float *output, *taps;
  Axis height, width;
  Divisor channels;
  int items;
  bool gradient;
};
KernelEntry<PoolingArgs> pooling_kernel();

/// The output or the input of an ops::Convolution, from the other and the weights, with a thread for each
/// element. All have their channels last. The axes are as for a pool.
struct ConvolutionArgs {
  const float *source, *weights;
  float* result;
  Axis height, width;
  /// Of the result, and of one group of it.
  Divisor channels, group_channels;
  int source_channels, group_sources;
  int items;
  bool gradient;
};
KernelEntry<ConvolutionArgs> convolution_kernel();

/// Transposes a stack of matrices, with a block of kItemThreads for each square tile.
struct TransposeArgs {
  static constexpr int kTile = 32;

  const float* input;
  float* output;
  int rows, columns;
  Divisor row_tiles, column_tiles;
};
KernelEntry<TransposeArgs> transpose_kernel();

}  // namespace octavo::cuda
