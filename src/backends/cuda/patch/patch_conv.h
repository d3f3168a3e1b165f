#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

/// One axis of a window, without the sizes.
struct WindowForm {
  int kernel = 1, stride = 1, dilation = 1;

  /// The inputs that `outputs` consecutive positions span.
  constexpr int reach(int outputs) const { return (outputs - 1) * stride + (kernel - 1) * dilation + 1; }
};

/// The depth of one product. A step's weights are [8 columns][half of the depth][column][16 bytes].
inline constexpr int kStepDepth = 32;

struct PatchForm {
  static constexpr int kTeamThreads = 128;

  WindowForm height, width;
  /// A slab is the input channels that one stage holds: this many chunks of 16.
  int chunks = 1;
  int columns = 8;
  /// A warp has this many fragments. Each is 8 pixels of one line, and of the one `lines` below it.
  int lines = 1;
  /// How many of a team's four warps are side by side.
  int across = 1;
  int teams = 1, stages = 2, blocks_per_multiprocessor = 1;
  int is_signed = false, uses_wgmma = false;
  EpilogueForm epilogue;

  constexpr int tile_width() const { return 8 * across; }
  constexpr int tile_height() const { return 2 * lines * (4 / across); }
  constexpr int patch_width() const { return width.reach(tile_width()); }
  constexpr int patch_height() const { return height.reach(tile_height()); }

  /// A line holds its pixels phase by phase, so that those of neighbouring windows are neighbours at any
  /// stride.
  constexpr int phase_width() const { return ceil_div(patch_width(), width.stride); }
  constexpr int line_bytes() const { return phase_width() * width.stride * 16 * chunks; }
  constexpr int stage_bytes() const { return round_up(patch_height() * line_bytes(), 128); }
  /// Where a chunk lies in its line. Eight pixels' must cover all the banks, which an odd count of chunks
  /// does by itself, and a power of two by a swizzle.
  constexpr uint32_t offset_of(uint32_t x, uint32_t chunk) const {
    const uint32_t place = x % width.stride * phase_width() + x / width.stride;
    return 16 * (place * chunks + (chunks % 2 ? chunk : chunk ^ place * chunks / 8 % chunks));
  }

  /// The depth of one row of the window runs over its taps and their chunks, two chunks a step.
  constexpr int row_steps() const { return ceil_div(width.kernel * chunks, 2); }
  constexpr int slab_weight_bytes() const { return row_steps() * height.kernel * columns * kStepDepth; }
  /// Shared memory holds each team's stages, the weights, and the epilogue's tables. Loads may overhang the
  /// last step.
  constexpr int shared_bytes(int slabs, int border_classes) const {
    const int table_bytes = (static_cast<int>(Table::Bias) + border_classes) * columns * 4;
    return teams * stages * stage_bytes() + slabs * slab_weight_bytes() + table_bytes + 128;
  }
};

/// blockIdx.y counts groups of `columns` output channels.
struct PatchArgs {
  ByteInput input;
  /// [group of columns][slab][step of a row][row of the window]
  const uint8_t* weights = nullptr;
  Axis height, width;
  /// The pixels of the last line. A matrix is an image as wide as a tile, whose last line may be short.
  int last_width = 0;
  int rows = 0, columns = 0;
  int input_chunks = 0, slabs = 1;
  /// Whether a group of columns reads only the input channels of the same numbers.
  bool is_grouped = false;
  bool backwards = false;
  int border_classes = 1;
  int tiles = 0;
  Divisor tiles_across, tiles_down;
  ir::EpilogueArgs epilogue;
};

}  // namespace octavo::cuda
