#pragma once

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/offset_tables.h"
#include "backends/cuda/tactics.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cuda {

/// Whether each vector starts at, and has the length of, a multiple of so many elements.
bool has_aligned_vectors(const ir::AttentionLayer& layer, int64_t alignment = 4);
/// Whether the layer allows FP16 products, and a warp's registers can take its vectors whole.
bool fits_registers(const ir::AttentionLayer& layer, int64_t alignment = 4);

/// An attention layer's tables and epilogue on the device.
class LoadedAttention {
 public:
  LoadedAttention(const LayerCursor& cursor, runtime::WeightCache& cache);

  /// Shares a head's queries out evenly, in tiles of `tile`, among blocks of at most `workers` that each take
  /// at most `rounds` tiles. Returns the workers that a block needs.
  int share_queries(int tile, int workers, int rounds);
  unsigned blocks() const { return layer.sequences * layer.heads * args.parts.value(); }
  AttentionArgs bind(const runtime::Launch& launch) const;

  const ir::AttentionLayer& layer;
  AttentionArgs args;

 private:
  runtime::LoadedEpilogue epilogue_;
  OffsetTables tables_;
};

}  // namespace octavo::cuda
