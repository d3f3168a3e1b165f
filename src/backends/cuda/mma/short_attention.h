#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/attention.h"

namespace octavo::cuda {

struct ShortAttentionForm {
  static constexpr int kThreads = 128, kTileQueries = kThreads / 32 * kAttentionTile;

  /// Vectors of FP16 in shared memory, as panels whose rows are 64 or 128 bytes, in wgmma's swizzle.
  struct Matrix {
    int rows, size;

    constexpr int row_chunks() const { return size <= 32 ? 4 : 8; }
    constexpr int bytes() const { return rows * 16 * round_up(size / 8, row_chunks()); }
    constexpr uint32_t offset_of(uint32_t row, uint32_t chunk) const {
      const uint32_t width = row_chunks();
      return 16 * ((chunk / width * rows + row) * width + (chunk ^ row * width / 8) % width);
    }
  };

  /// All three are padded: the first two to multiples of 16, and the last to 32 or 64.
  int keys = 16, head_size = 16, value_size = 32;
  int mask_count = 0;
  /// Whether the masks are constants, which ShortAttentionArgs::bias holds the sum of.
  int has_bias = false;
  int uses_wgmma = false;
  /// Those that share a multiprocessor.
  int blocks = 1;
  EpilogueForm epilogue;

  constexpr Matrix key_matrix() const { return {keys, head_size}; }
  constexpr Matrix value_matrix() const { return {keys, value_size}; }
  constexpr Matrix query_matrix() const { return {kTileQueries, head_size}; }
  constexpr int shared_bytes() const {
    return key_matrix().bytes() + value_matrix().bytes() + query_matrix().bytes();
  }
};

struct ShortAttentionArgs {
  AttentionArgs layer;
  /// In the order of a warp's sums: [class][tile of 16 queries][8 keys][lane][4].
  const float* bias = nullptr;
  /// For each head of each sequence, where its class starts.
  const int64_t* bias_classes = nullptr;
};

}  // namespace octavo::cuda
