#include "backends/cuda/hopper/wgmma_attention.h"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cuda/hopper/head_layouts.h"
#include "backends/cuda/loaded_attention.h"
#include "backends/cuda/plan/effort.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

using ir::AttentionLayer;

class WgmmaAttention final : public runtime::Kernel {
 public:
  WgmmaAttention(const LayerCursor& cursor, runtime::WeightCache& cache, int most_groups,
                 const HeadLayouts& layouts)
      : attention_(cursor, cache), layouts_(layouts) {
    args_.groups = attention_.share_queries(kWgmmaAttentionTile, most_groups, 1);
    args_.items = static_cast<int>(attention_.blocks());
    args_.panels = ceil_div(attention_.args.head_size, kWgmmaHeadSize);
    // The registers hold five warpgroups.
    const int neighbours = args_.groups == 1 && args_.panels <= 2 ? 2 : 1;
    const int blocks = std::min(args_.items, neighbours * cursor.device.multiprocessors),
              rounds = ceil_div(args_.items, blocks);
    args_.item_slots = std::min(rounds, 2);
    args_.step_slots = std::min(rounds * ceil_div(attention_.args.keys, kWgmmaAttentionTile), 16);
    // A warpgroup holds two steps at a time, so with fewer than three none would load meanwhile.
    while (args_.shared_bytes() > cursor.device.shared_bytes_per_block_when(neighbours))
      --(args_.step_slots <= 3 && args_.item_slots > 1 ? args_.item_slots : args_.step_slots);
    grid_ = {dim3(blocks), 128 * (args_.groups + 1), args_.shared_bytes()};
    cursor.device.allow_all_shared_memory(wgmma_attention_kernel(args_.panels, attention_.args.keys).address);
  }

  void run(const runtime::Launch& launch) const override {
    WgmmaAttentionArgs args = args_;
    args.layer = attention_.bind(launch);
    args.queries = map_heads(args.layer.query.data, layouts_[0], kWgmmaAttentionTile);
    args.keys = map_heads(args.layer.key.data, layouts_[1], kWgmmaAttentionTile);
    args.values = map_heads(args.layer.value.data, layouts_[2], kWgmmaAttentionTile);
    Stream::of(launch).launch(wgmma_attention_kernel(args_.panels, attention_.args.keys), grid_, args);
  }

 private:
  LoadedAttention attention_;
  HeadLayouts layouts_;
  WgmmaAttentionArgs args_{};
  Grid grid_;
};

}  // namespace

void offer_wgmma_attention(const LayerCursor& cursor, Tactics& tactics) {
  const auto* layer = cursor.layer<AttentionLayer>();
  if (!layer || !fits_registers(*layer) || layer->value_size > kWgmmaHeadSize ||
      layer->value_size % 16 != 0 || !is_affine(layer->epilogue) ||
      cursor.program[layer->inputs[0]].type != DType::Float16 || !cursor.device.runs_hopper_kernels)
    return;
  const std::optional<HeadLayouts> layouts = head_layouts(*layer);
  if (!layouts) return;

  // Large groups read the keys less often, and small ones make more blocks.
  std::array choices{4, 3, 2, 1};
  if (layer->sequences * layer->heads * ceil_div(layer->queries, kWgmmaAttentionTile) <=
      2 * int64_t{cursor.device.multiprocessors})
    std::ranges::reverse(choices);
  const runtime::Effort effort =
      effort_of_attention(cursor.device, *layer, kWgmmaAttentionTile, cursor.device.fp16_macs);
  for (const int groups : choices) {
    tactics.push_back(priced(
        make_tactic<WgmmaAttention>(fmt::format("wgmma attention fp16 {} rows", groups * kWgmmaAttentionTile),
                                    1, cursor, groups, *layouts),
        effort));
  }
}

}  // namespace octavo::cuda
