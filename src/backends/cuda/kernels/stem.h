#pragma once

#include "backends/cuda/kernels/image.h"

namespace octavo::cuda {

inline constexpr int kStemThreads = 256;

/// A block makes one fragment's columns for a rectangle of the last layer's output: blockIdx.x counts
/// rectangles, and blockIdx.y fragments.
struct StemArgs {
  ConvShape shape;
  ImageInput input;
  const uint8_t* weights = nullptr;
  /// With a max pool, the Requantization's output is the pool's. Without one, these axes are 1 x 1 windows.
  bool pools = false;
  Axis pool_height, pool_width;

  /// The rectangle, the convolution's outputs that it needs, and the inputs that they need.
  struct Extent {
    int height = 0;
    Divisor width;

    OCTAVO_HOST_DEVICE int area() const { return height * width.value(); }
  } tile, conv, patch;
  Divisor tiles_across, tiles_down;
  ConvEpilogue epilogue;

  // Shared memory holds the weights, each tap's place in the patch, the patch, and the pool's input.
  OCTAVO_HOST_DEVICE int taps_offset() const { return shape.panels() * kFragmentColumns * kPanelDepth; }
  OCTAVO_HOST_DEVICE int patch_offset() const { return taps_offset() + shape.panels() * kPanelDepth; }
  OCTAVO_HOST_DEVICE int staging_offset() const { return patch_offset() + round_up(4 * patch.area(), 128); }
  OCTAVO_HOST_DEVICE int shared_bytes() const {
    return staging_offset() + (pools ? round_up(conv.area(), 32) * kFragmentColumns : 0);
  }
};

KernelEntry<StemArgs> stem_kernel(bool general);

}  // namespace octavo::cuda
