#pragma once

#include <vector_types.h>

#include "backends/cuda/kernels/image.h"

namespace octavo::cuda {

inline constexpr int kPooledStemThreads = 128;
inline constexpr int kPooledStemBlocksPerMultiprocessor = 3;
/// The largest window. A row of it, at four bytes a pixel, is the depth of one product.
inline constexpr int kPooledStemKernelHeight = 7, kPooledStemKernelWidth = 8;
/// The most pooled pixels across that one block makes.
inline constexpr int kPooledStemTileWidth = 62;

/// Quantization of a planar float image of three channels to signed bytes, a convolution of stride 2, and a
/// 3x3 max pool of stride 2. A block makes 64 channels of a rectangle of the pool's output: blockIdx.x counts
/// rectangles, and blockIdx.y channels.
struct PooledStemArgs {
  ImageInput input;
  Axis height, width, pool_height, pool_width;
  int tile_height = 0, tile_width = 0;
  Divisor tiles_across, tiles_down;

  /// [64 channels][row of the window][thread], as register operands.
  const uint4* weights = nullptr;
  /// One for each pair of channels, in order. No multiplier is negative, so pooling may come first.
  const ScalePair* scales = nullptr;
  Saturation saturation = Saturation::Signed;
  uint8_t* output = nullptr;
  int output_pitch = 0, channels = 0;
};

KernelEntry<PooledStemArgs> pooled_stem_kernel();

}  // namespace octavo::cuda
