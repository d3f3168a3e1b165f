#include "backends/cuda/hopper/streamed_attention.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/hopper/head_layouts.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/mma/loaded_short_attention.h"

namespace octavo::cuda {
namespace {

class StreamedAttentionKernel final : public InstanceKernel {
 public:
  StreamedAttentionKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache,
                          const StreamedAttentionForm& form, const HeadLayouts& layouts, int rounds)
      : InstanceKernel(std::move(code), cursor.device),
        attention_(cursor, cache, form.rows, rounds),
        layouts_(layouts),
        keys_(form.rows.keys) {
    constexpr int kMostSlots = 8;
    args_.items = static_cast<int>(attention_.blocks());
    const int blocks = std::min(args_.items, cursor.device.multiprocessors),
              items = ceil_div(args_.items, blocks);
    // No more than a block can use, which leaves room for the kernels before and after it.
    args_.query_slots = items * attention_.rounds() > form.groups ? 2 * form.groups : form.groups;
    args_.key_slots = args_.value_slots = std::min(items, kMostSlots);
    // Values are held for longer than keys are.
    while (args_.shared_bytes(form.head_bytes()) > cursor.device.shared_bytes_per_block)
      --(args_.key_slots < args_.value_slots ? args_.value_slots : args_.key_slots);
    grid_ = {dim3(blocks), form.threads(), args_.shared_bytes(form.head_bytes())};
  }

  void run(const runtime::Launch& launch) const override {
    StreamedAttentionArgs args = args_;
    args.rows = attention_.bind(launch);
    const AttentionArgs& layer = args.rows.layer;
    args.queries = map_heads(layer.query.data, layouts_[0], StreamedAttentionForm::kTileQueries);
    args.keys = map_heads(layer.key.data, layouts_[1], keys_ / 2);
    args.values = map_heads(layer.value.data, layouts_[2], keys_ / 2);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  LoadedShortAttention attention_;
  HeadLayouts layouts_;
  int keys_;
  StreamedAttentionArgs args_{};
  Grid grid_;
};

}  // namespace

void offer_streamed_attention(const LayerCursor& cursor, Tactics& tactics) {
  std::optional<ShortAttentionForm> rows = short_attention_form(cursor);
  if (!rows || rows->head_size > 64 || !cursor.device.runs_hopper_kernels) return;
  const ir::AttentionLayer& layer = *cursor.layer<ir::AttentionLayer>();
  const std::optional<HeadLayouts> layouts = head_layouts(layer);
  if (!layouts) return;
  rows->value_size = 64;
  rows->epilogue = form_in_runs(cursor.program, layer.epilogue, rows->value_size / 4);
  // As many warpgroups as leave each thread the registers for its scores, and one fewer. With any more,
  // the assembler waits for each product alone, and keeps sums in low registers, where compute-sanitizer
  // fails.
  const int most_groups = rows->keys <= 128 ? 4 : rows->keys <= 256 ? 3 : 2;
  for (int groups = most_groups; groups >= std::max(most_groups - 1, 2); --groups) {
    const StreamedAttentionForm form{*rows, groups};
    const std::string text = instance_text("hopper/streamed_attention.jit.cuh", "StreamedAttention", form);
    // Long items read the keys less often, and short ones make more blocks.
    for (const int rounds : {1, 2, 5, 16}) {
      tactics.push_back(make_instance_tactic<StreamedAttentionKernel>(
          fmt::format("wgmma streamed attention fp16 {}x{}", groups, rounds), 1, text,
          {form.threads(), cursor.device.shared_bytes_per_block}, cursor, form, *layouts, rounds));
      if (rounds * StreamedAttentionForm::kTileQueries >= layer.queries) break;
    }
  }
}

}  // namespace octavo::cuda
