#include <array>

#include "backends/cuda/loaded_attention.h"
#include "backends/cuda/mma/sliced_attention.h"
#include "backends/cuda/plan/effort.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

// The kernels differ only in how their blocks share the work.
class Attention : public runtime::Kernel {
 public:
  void run(const runtime::Launch& launch) const final {
    Stream::of(launch).launch(kernel_, grid_, attention_.bind(launch));
  }

 protected:
  Attention(const LayerCursor& cursor, runtime::WeightCache& cache) : attention_(cursor, cache) {}

  LoadedAttention attention_;
  KernelEntry<AttentionArgs> kernel_;
  Grid grid_;
};

class FloatAttention final : public Attention {
 public:
  FloatAttention(const LayerCursor& cursor, runtime::WeightCache& cache) : Attention(cursor, cache) {
    attention_.share_queries(1, kMostAttentionWarps, 1);
    kernel_ = float_attention_kernel();
    grid_ = {dim3(attention_.blocks(), ceil_div(attention_.args.value_size, 32)), 32 * kMostAttentionWarps};
  }
};

class SlicedAttention final : public Attention {
 public:
  SlicedAttention(const LayerCursor& cursor, runtime::WeightCache& cache) : Attention(cursor, cache) {
    const int size = attention_.args.value_size, slice = value_slice_of(size);
    attention_.share_queries(kSlicedAttentionTokens, 1, 1);
    kernel_ = sliced_attention_kernel(slice, has_aligned_vectors(attention_.layer));
    grid_ = {dim3(attention_.blocks(), ceil_div(size, slice)), kSlicedAttentionThreads};
  }
};

// Upper limits, which a layer's queries are shared out evenly under.
struct AttentionBlock {
  int warps, rounds;
  /// The blocks that are to share a multiprocessor's memory.
  int neighbours;
};

class HalfAttention final : public Attention {
 public:
  HalfAttention(const LayerCursor& cursor, runtime::WeightCache& cache, AttentionBlock block)
      : Attention(cursor, cache) {
    AttentionArgs& args = attention_.args;
    const int warps = attention_.share_queries(kAttentionTile, block.warps, block.rounds),
              size = padded_head(args.head_size, args.value_size);
    const int key_bytes = resident_row_bytes(size) + resident_row_bytes(padded_value(size));
    const int key_tiles = ceil_div(args.keys, kAttentionTile),
              room = cursor.device.shared_bytes_per_block_when(block.neighbours) / key_bytes / kAttentionTile;
    args.resident_keys = kAttentionTile * ceil_div(key_tiles, ceil_div(key_tiles, room));
    kernel_ = half_attention_kernel(size);
    grid_ = {dim3(attention_.blocks()), 32 * warps, args.resident_keys * key_bytes};
    cursor.device.allow_all_shared_memory(kernel_.address);
  }
};

runtime::Effort effort_of_slices(const DeviceSpec& device, const ir::AttentionLayer& layer) {
  // Each slice of the values has the scores computed again, and nothing hides the loads.
  const int64_t slices = ceil_div(layer.value_size, value_slice_of(layer.value_size));
  const double useful_share = static_cast<double>(layer.head_size + layer.value_size) /
                              static_cast<double>(slices * layer.head_size + layer.value_size);
  return effort_of_attention(device, layer, kSlicedAttentionTokens,
                             useful_share * device.fp16_macs * mma_sync_share(device) / 6);
}

}  // namespace

void offer_attention(const LayerCursor& cursor, Tactics& tactics) {
  const auto* layer = cursor.layer<ir::AttentionLayer>();
  if (!layer) return;
  const DeviceSpec& device = cursor.device;
  if (!layer->allows_half) {
    // It loads a factor for each product.
    tactics.push_back(priced(make_tactic<FloatAttention>("attention fp32", 1, cursor),
                             effort_of_attention(device, *layer, 1, device.fp32_macs / 8.0)));
    return;
  }
  if (!fits_registers(*layer)) {
    tactics.push_back(priced(make_tactic<SlicedAttention>("sliced attention fp16", 1, cursor),
                             effort_of_slices(device, *layer)));
    return;
  }
  // Several rounds read the keys less often, and one round makes more blocks.
  std::array<AttentionBlock, 5> blocks{{{8, 4, 2}, {5, 4, 3}, {8, 1, 2}, {4, 1, 3}, {4, 4, 4}}};
  if (layer->sequences * layer->heads < cursor.device.multiprocessors) std::swap(blocks[0], blocks[3]);
  const runtime::Effort effort =
      effort_of_attention(device, *layer, kAttentionTile, device.fp16_macs * mma_sync_share(device) / 2);
  for (const AttentionBlock block : blocks)
    tactics.push_back(
        priced(make_tactic<HalfAttention>(fmt::format("attention fp16 {}x{}", block.warps, block.rounds), 1,
                                          cursor, block),
               effort));
}

}  // namespace octavo::cuda
