#pragma once

#include <cuda.h>

#include "backends/cuda/kernels/attention.h"

namespace octavo::cuda {

/// A head's vector is then one row of wgmma's 128-byte swizzle.
inline constexpr int kWgmmaHeadSize = 64;
/// The queries of a warpgroup, and the keys of a whole step, which arrive on one barrier.
inline constexpr int kWgmmaAttentionTile = 64;
inline constexpr int kMostAttentionGroups = 4;

struct WgmmaAttentionArgs {
  /// [sequence][head][token][channel], in boxes of kAttentionTile tokens.
  CUtensorMap keys, values;
  /// Every key is resident, and `rounds` counts a warpgroup's tiles.
  AttentionArgs layer;

  // Shared memory holds the keys, the values and the barriers.
  constexpr int operand_bytes() const { return layer.resident_keys * 2 * kWgmmaHeadSize; }
  constexpr int steps() const { return ceil_div(layer.resident_keys, kWgmmaAttentionTile); }
  constexpr int shared_bytes() const { return 2 * operand_bytes() + 8 * steps(); }
};

KernelEntry<WgmmaAttentionArgs> wgmma_attention_kernel();

}  // namespace octavo::cuda
