#pragma once

#include "backends/cuda/kernels/attention.h"

namespace octavo::cuda {

/// A block's queries, and the keys that it holds at a time.
inline constexpr int kSlicedAttentionTokens = 64;
inline constexpr int kSlicedAttentionThreads = 32 * kSlicedAttentionTokens / kAttentionTile;

/// The channels of a head's results that one block gives. blockIdx.y picks them.
constexpr int value_slice_of(int64_t value_size) { return value_size <= 64 ? 64 : 128; }

/// FP16 products on tensor cores, for any layer. `is_aligned` promises vectors that are aligned to, and a
/// multiple of, four elements.
KernelEntry<AttentionArgs> sliced_attention_kernel(int value_slice, bool is_aligned);

}  // namespace octavo::cuda
