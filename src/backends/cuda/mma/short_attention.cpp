#include <algorithm>

#include "backends/cuda/jit/instance.h"
#include "backends/cuda/mma/loaded_short_attention.h"

namespace octavo::cuda {
namespace {

class ShortAttentionKernel final : public InstanceKernel {
 public:
  ShortAttentionKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache,
                       const ShortAttentionForm& form, int rounds)
      : InstanceKernel(std::move(code), cursor.device),
        attention_(cursor, cache, form, rounds),
        grid_{dim3(attention_.blocks()), ShortAttentionForm::kThreads, form.shared_bytes()} {}

  void run(const runtime::Launch& launch) const override {
    const ShortAttentionArgs args = attention_.bind(launch);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  LoadedShortAttention attention_;
  Grid grid_;
};

}  // namespace

void offer_short_attention(const LayerCursor& cursor, Tactics& tactics) {
  const std::optional<ShortAttentionForm> found = short_attention_form(cursor);
  if (!found || found->shared_bytes() > cursor.device.shared_bytes_per_block) return;
  ShortAttentionForm form = *found;
  // A thread holds its scores, and needs about 48 registers more.
  form.blocks = std::min(512 / (std::max(form.keys, 64) / 2 + 48),
                         cursor.device.blocks_that_fit(ShortAttentionForm::kThreads, form.shared_bytes()));
  // Several rounds read the keys less often, and one round makes more blocks.
  for (const int rounds : {1, 2, 5, 16}) {
    tactics.push_back(make_instance_tactic<ShortAttentionKernel>(
        fmt::format("{}short attention fp16 x{}", form.uses_wgmma ? "wgmma " : "", rounds), 1,
        instance_text("mma/short_attention.jit.cuh", "ShortAttention", form),
        {ShortAttentionForm::kThreads, form.shared_bytes(), form.blocks}, cursor, form, rounds));
    if (rounds * ShortAttentionForm::kTileQueries >= cursor.layer<ir::AttentionLayer>()->queries) break;
  }
}

}  // namespace octavo::cuda
