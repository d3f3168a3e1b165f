#include "backends/cuda/hopper/wgmma_attention.h"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cuda/hopper/tensor_map.h"
#include "backends/cuda/loaded_attention.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

using runtime::AttentionLayer;

// Upper limits, which a layer's queries are shared out evenly under.
struct AttentionGroups {
  int groups, rounds;
};

// Nothing unless the copy engine can address the operand: evenly spaced, on multiples of 16 bytes.
std::optional<HeadLayout> layout_of(const AttentionLayer& layer, const AttentionLayer::Operand& operand) {
  const std::vector<int64_t>& starts = operand.tokens;
  const auto stride = [&](int64_t count, int64_t distance) { return count > 1 ? distance : kWgmmaHeadSize; };
  const auto apart = [&](int64_t index) { return starts[index % std::ssize(starts)] - starts[0]; };
  const HeadLayout layout{starts[0],
                          {layer.head_size, layer.keys, layer.heads, layer.sequences},
                          {stride(layer.keys, apart(1)), stride(layer.heads, operand.head_stride),
                           stride(layer.sequences, apart(layer.keys))}};
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    if (apart(i) != i / layer.keys * layout.strides[2] + i % layer.keys * layout.strides[0]) return {};
  }
  const auto is_mappable = [](int64_t elements) { return elements > 0 && elements % 8 == 0; };
  if (layout.first % 8 != 0 || !std::ranges::all_of(layout.strides, is_mappable)) return {};
  return layout;
}

WgmmaAttentionArgs with_resident_keys(AttentionArgs layer) {
  layer.resident_keys = round_up(layer.keys, kAttentionTile);
  return {.layer = layer};
}

class WgmmaAttention final : public runtime::Kernel {
 public:
  WgmmaAttention(const Site& site, runtime::WeightCache& cache, AttentionGroups block, HeadLayout keys,
                 HeadLayout values)
      : attention_(site, cache), keys_(keys), values_(values) {
    grid_.threads = 128 * attention_.share_queries(kWgmmaAttentionTile, block.groups, block.rounds);
    grid_.blocks.x = attention_.blocks();
    grid_.shared_bytes = with_resident_keys(attention_.args).shared_bytes();
    site.device.allow_all_shared_memory(wgmma_attention_kernel().address);
  }

  void run(const runtime::Launch& launch) const override {
    WgmmaAttentionArgs args = with_resident_keys(attention_.bind(launch));
    args.keys = map_heads(args.layer.key.data, keys_, kAttentionTile);
    args.values = map_heads(args.layer.value.data, values_, kAttentionTile);
    Stream::of(launch).launch(wgmma_attention_kernel(), grid_, args);
  }

 private:
  LoadedAttention attention_;
  HeadLayout keys_, values_;
  Grid grid_;
};

}  // namespace

void offer_wgmma_attention(const Site& site, Tactics& tactics) {
  const auto* layer = site.layer<AttentionLayer>();
  if (!layer || !suits_tensor_cores(*layer) || layer->head_size != kWgmmaHeadSize ||
      site.program[layer->inputs[0]].type != DType::Float16 ||
      !site.device.can_run(wgmma_attention_kernel().address))
    return;
  const auto keys = layout_of(*layer, layer->key), values = layout_of(*layer, layer->value);
  const int bytes =
      with_resident_keys({.keys = static_cast<int>(std::min<int64_t>(layer->keys, 1 << 16))}).shared_bytes();
  const auto fit = [&](int blocks) { return bytes <= site.device.shared_bytes_per_block_when(blocks); };
  if (!keys || !values || !fit(1)) return;

  // The best guess has four warpgroups on each multiprocessor, and splits heads only to keep them all busy.
  std::array<AttentionGroups, 6> blocks{{{1, 4}, {2, 4}, {4, 4}, {1, 1}, {1, 2}, {2, 1}}};
  const bool few_heads = layer->sequences * layer->heads < 2 * site.device.multiprocessors;
  std::swap(blocks[0], blocks[few_heads ? 3 : fit(4) ? 0 : fit(2) ? 1 : 2]);
  for (const AttentionGroups block : blocks) {
    tactics.push_back(
        make_tactic<WgmmaAttention>(fmt::format("wgmma attention fp16 {}x{}", block.groups, block.rounds), 1,
                                    site, block, *keys, *values));
  }
}

}  // namespace octavo::cuda
