#include "backends/cuda/kernels/attention.h"

#include <algorithm>
#include <array>

#include "backends/cuda/offset_tables.h"
#include "backends/cuda/tactics.h"
#include "base/error.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cuda {
namespace {

using runtime::AttentionLayer;

// Upper limits, which a layer's queries are shared out evenly under. No warps stands for the FP32 kernel.
struct AttentionBlock {
  int warps = 0;
  int rounds = 1;
  /// The blocks that are to share a multiprocessor's memory.
  int neighbours = 2;
};

bool suits_tensor_cores(const AttentionLayer& layer) {
  const auto is_aligned = [](int64_t offset) { return offset % 4 == 0; };
  return layer.allows_half && layer.head_size <= kLargestHalfHead && is_aligned(layer.head_size) &&
         std::ranges::all_of(std::array{&layer.query, &layer.key, &layer.value}, [&](const auto* operand) {
           return is_aligned(operand->head_stride) && std::ranges::all_of(operand->tokens, is_aligned);
         });
}

class Attention final : public runtime::Kernel {
 public:
  Attention(const Site& site, runtime::WeightCache& cache, AttentionBlock block)
      : layer_(*site.layer<AttentionLayer>()),
        epilogue_(site.program, layer_.epilogue, cache),
        kernel_(block.warps > 0 ? half_attention_kernel(static_cast<int>(layer_.head_size))
                                : float_attention_kernel()) {
    const auto operand = [&](const AttentionLayer::Operand& offsets) {
      return AttentionArgs::Operand{nullptr, tables_.add(offsets.tokens, cache), offsets.head_stride};
    };
    args_ = {.query = operand(layer_.query),
             .key = operand(layer_.key),
             .value = operand(layer_.value),
             .heads = Divisor(layer_.heads),
             .queries = static_cast<int>(layer_.queries),
             .keys = static_cast<int>(layer_.keys),
             .head_size = static_cast<int>(layer_.head_size),
             .scale = layer_.scale,
             .output_rows = tables_.add(layer_.output_rows, cache)};
    for (const AttentionLayer::Mask& mask : layer_.masks)
      args_.masks[args_.mask_count++] = {nullptr, tables_.add(mask.heads, cache), mask.query_stride};
    block.warps > 0 ? plan_tiles(site.device, block) : plan_rows();
    grid_.blocks.x = layer_.sequences * layer_.heads * args_.parts.value();
  }

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    AttentionArgs args = args_;
    const auto input = [&](int index) { return launch.address<const float>(layer_.inputs[index]); };
    args.query.data = input(0);
    args.key.data = input(1);
    args.value.data = input(2);
    for (int m = 0; m < args.mask_count; ++m) args.masks[m].data = input(3 + m);
    args.backwards = stream.next_sweep_is_backwards();
    args.epilogue = epilogue_.bind(launch);
    stream.launch(kernel_, grid_, args);
  }

 private:
  void plan_tiles(const Device& device, AttentionBlock block) {
    const int64_t tiles = ceil_div(layer_.queries, kAttentionTile),
                  parts = ceil_div(tiles, block.warps * block.rounds);
    args_.parts = Divisor(parts);
    args_.rounds = static_cast<int>(ceil_div(tiles, parts * block.warps));
    grid_.threads = 32 * static_cast<int>(ceil_div(tiles, parts * args_.rounds));

    const int key_bytes = 2 * resident_row_bytes(args_.head_size);
    const int64_t key_tiles = ceil_div(layer_.keys, kAttentionTile),
                  room = device.shared_bytes_per_block_when(block.neighbours) / key_bytes / kAttentionTile;
    args_.resident_keys = kAttentionTile * static_cast<int>(ceil_div(key_tiles, ceil_div(key_tiles, room)));
    grid_.shared_bytes = args_.resident_keys * key_bytes;
    device.allow_all_shared_memory(kernel_.address);
  }

  void plan_rows() {
    args_.parts = Divisor(ceil_div(layer_.queries, kMostAttentionWarps));
    grid_.threads = 32 * kMostAttentionWarps;
    grid_.blocks.y = ceil_div(layer_.head_size, 32);
  }

  const AttentionLayer& layer_;
  runtime::LoadedEpilogue epilogue_;
  KernelEntry<AttentionArgs> kernel_;
  OffsetTables tables_;
  AttentionArgs args_;
  Grid grid_;
};

}  // namespace

void offer_attention(const Site& site, Tactics& tactics) {
  const auto* layer = site.layer<AttentionLayer>();
  if (!layer) return;
  if (!suits_tensor_cores(*layer))
    return tactics.push_back(make_tactic<Attention>("attention fp32", 1, site, AttentionBlock{}));
  // Several rounds read the keys less often, and one round makes more blocks.
  std::array<AttentionBlock, 5> blocks{{{8, 4, 2}, {5, 4, 3}, {8, 1, 2}, {4, 1, 3}, {4, 4, 4}}};
  if (layer->sequences * layer->heads < site.device.multiprocessors) std::swap(blocks[0], blocks[3]);
  for (const AttentionBlock block : blocks)
    tactics.push_back(make_tactic<Attention>(fmt::format("attention fp16 {}x{}", block.warps, block.rounds),
                                             1, site, block));
}

}  // namespace octavo::cuda
