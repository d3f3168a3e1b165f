#include "backends/cuda/mma/tiled_attention.h"

#include <algorithm>

#include "backends/cuda/jit/instance.h"
#include "backends/cuda/loaded_attention.h"

namespace octavo::cuda {
namespace {

class TiledAttentionKernel final : public InstanceKernel {
 public:
  TiledAttentionKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache,
                       const TiledAttentionForm& form)
      : InstanceKernel(std::move(code), cursor.device), attention_(cursor, cache) {
    attention_.share_queries(form.queries(), 1, 1);
    grid_ = {dim3(attention_.blocks()), 32 * form.warps, form.shared_bytes()};
  }

  void run(const runtime::Launch& launch) const override {
    const AttentionArgs args = attention_.bind(launch);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  LoadedAttention attention_;
  Grid grid_;
};

}  // namespace

void offer_tiled_attention(const LayerCursor& cursor, Tactics& tactics) {
  // Fewer are the short attention's.
  constexpr int64_t kLeastKeys = 129;
  const DeviceSpec& device = cursor.device;
  const auto* layer = cursor.layer<ir::AttentionLayer>();
  if (!layer || !fits_registers(*layer, 8) || cursor.program[layer->inputs[0]].type != DType::Float16 ||
      layer->keys < kLeastKeys || device.runs_hopper_kernels)
    return;
  for (const auto& [warps, tiles] : {std::pair{4, 2}, {8, 1}, {4, 1}}) {
    for (const int keys : {64, 32}) {
      TiledAttentionForm form{.head_size = static_cast<int>(round_up(layer->head_size, 16)),
                              .value_size = static_cast<int>(round_up(layer->value_size, 32)),
                              .warps = warps,
                              .tiles = tiles,
                              .keys = keys,
                              .is_plain = layer->masks.empty() && layer->scale > 0};
      // A thread holds its queries, scores and results, and needs about 72 registers more.
      const int registers = tiles * (form.head_size / 4 + keys / 2 + form.value_size / 2) + 72;
      form.blocks = std::min(blocks_with_registers(32 * warps, registers),
                             device.blocks_that_fit(32 * warps, form.shared_bytes()));
      if (form.blocks * warps < 8) continue;
      tactics.push_back(make_instance_tactic<TiledAttentionKernel>(
          fmt::format("tiled attention fp16 {}x{}", warps, tiles), 1,
          instance_text("mma/tiled_attention.jit.cuh", "TiledAttention", form),
          {32 * warps, form.shared_bytes(), form.blocks}, cursor, form));
      break;
    }
  }
}

}  // namespace octavo::cuda
