#pragma once

#include "backends/cuda/patch/image_conv.h"

namespace octavo::cuda {

/// A convolution of a picture, and a 3x3 max pool of stride 2.
struct PooledImageForm {
  static constexpr int kColumns = 32, kBlocks = 3;
  /// A row of the window is padded to this many taps, the depth of one product.
  static constexpr int kRowTaps = kStepDepth / 4;
  /// The pooled pixels across that a warp makes of its 16, and that a block makes.
  static constexpr int kWarpWidth = 7, kTileWidth = ImageConvForm::kThreads / 32 * kWarpWidth;

  WindowForm height;
  int width_stride = 1;
  /// Of the pool's output.
  int tile_height = 1;
  ImagePatchForm image;
  EpilogueForm epilogue;

  constexpr int patch_width() const {
    return round_up(image.margin + WindowForm{kRowTaps, width_stride}.reach(2 * kTileWidth + 2),
                    image.vector);
  }
  constexpr int patch_height() const { return height.reach(2 * tile_height + 1); }
  constexpr int shared_bytes() const { return 4 * patch_width() * patch_height(); }
};

/// The tiles and the epilogue's output are the pool's. No multiplier is negative, so pooling may come first.
struct PooledImageArgs {
  ImageConvArgs conv;
  Axis pool_height, pool_width;
};

}  // namespace octavo::cuda
