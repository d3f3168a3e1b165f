#pragma once

#include "backends/cuda/kernels/attention.h"

namespace octavo::cuda {

struct TiledAttentionForm {
  /// Both are padded: the first to a multiple of 16, and the second of 32.
  int head_size = 16, value_size = 32;
  /// A warp has `tiles` tiles of queries.
  int warps = 4, tiles = 1, blocks = 1;
  /// The keys of a stage.
  int keys = 64;
  /// Whether the layer has no mask, and a positive scale.
  int is_plain = false;

  constexpr int queries() const { return warps * tiles * kAttentionTile; }
  constexpr int stage_bytes() const {
    return keys * (resident_row_bytes(head_size) + resident_row_bytes(value_size));
  }
  constexpr int shared_bytes() const { return 2 * stage_bytes(); }
};

}  // namespace octavo::cuda
