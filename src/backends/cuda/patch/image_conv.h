#pragma once

#include "backends/cuda/kernels/image.h"
#include "backends/cuda/patch/patch_conv.h"

namespace octavo::cuda {

/// How a rectangle of a picture is read.
struct ImagePatchForm {
  int channels = 3;
  int is_float = false, is_signed = false, has_zero_point = false;
  /// The neighbouring pixels of a plane that one load takes: 1, or 4 floats.
  int vector = 1;
  /// The pixels by which a patch starts early, so that those loads are aligned.
  int margin = 0;
  /// The pixels that a thread has on their way at once, in vectors of 4.
  int vectors_in_flight = 3;
};

struct ImageConvForm {
  static constexpr int kThreads = 128;

  WindowForm height, width;
  ImagePatchForm image;
  int columns = 8;
  /// Each warp has this many fragments, of 16 pixels of one line.
  int fragments = 4;
  int tile_width = 16;
  EpilogueForm epilogue;

  constexpr int tile_height() const { return kThreads / 32 * fragments * 16 / tile_width; }
  constexpr int patch_width() const { return round_up(image.margin + width.reach(tile_width), image.vector); }
  constexpr int patch_height() const { return height.reach(tile_height()); }
  constexpr int shared_bytes() const { return 4 * patch_width() * patch_height(); }
  /// A tap is four bytes of depth.
  constexpr int steps() const { return ceil_div(4 * height.kernel * width.kernel, kStepDepth); }
  /// Those that a multiprocessor's registers hold.
  constexpr int blocks() const {
    const bool is_large = fragments * columns > 64;
    return steps() > 4 ? (is_large ? 3 : 4) : (is_large ? 4 : 6);
  }
};

/// A block makes all the channels of one tile.
struct ImageConvArgs {
  ImageInput input;
  /// [group of columns][step]
  const uint32_t* weights = nullptr;
  Axis height, width;
  int columns = 0;
  Divisor tiles_across, tiles_down;
  ir::EpilogueArgs epilogue;
};

}  // namespace octavo::cuda
