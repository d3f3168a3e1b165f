#include "backends/cuda/mma/loaded_short_attention.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "runtime/weight_cache.h"

namespace octavo::cuda {
namespace {

using ir::AttentionLayer;

// The heads that read the same terms of every mask form a class.
struct BiasClasses {
  explicit BiasClasses(const AttentionLayer& layer)
      : queries(round_up(layer.queries, kAttentionTile)), keys(round_up(layer.keys, kAttentionTile)) {
    for (int64_t head = 0; head < layer.sequences * layer.heads; ++head) {
      std::vector<int64_t> terms;
      terms.reserve(layer.masks.size());
      for (const AttentionLayer::Mask& mask : layer.masks) terms.push_back(mask.heads[head]);
      head_starts.push_back(starts.try_emplace(terms, floats()).first->second);
    }
  }

  int64_t floats() const { return std::ssize(starts) * queries * keys; }

  int64_t queries, keys;
  /// By the first term of each mask.
  std::map<std::vector<int64_t>, int64_t> starts;
  std::vector<int64_t> head_starts;
};

// Null unless the mask is a whole constant.
const float* constant_mask(const ir::Program& program, const AttentionLayer& layer, size_t mask) {
  const ir::Value& value = program[layer.inputs[3 + mask]];
  return value.constant && value.base == ir::kNoValue ? value.constant.values<float>().data() : nullptr;
}

bool has_constant_bias(const ir::Program& program, const AttentionLayer& layer) {
  // It must stay in the L2 cache.
  constexpr int64_t kMostFloats = 2 << 20;
  for (size_t m = 0; m < layer.masks.size(); ++m) {
    if (!constant_mask(program, layer, m)) return false;
  }
  return !layer.masks.empty() && BiasClasses(layer).floats() <= kMostFloats;
}

std::vector<float> pack_bias(const ir::Program& program, const AttentionLayer& layer,
                             const BiasClasses& classes) {
  std::vector<float> bias(classes.floats());
  for (const auto& [terms, start] : classes.starts) {
    for (size_t m = 0; m < layer.masks.size(); ++m) {
      for (int64_t query = 0; query < layer.queries; ++query) {
        const float* row = constant_mask(program, layer, m) + terms[m] + query * layer.masks[m].query_stride;
        float* own = &bias[start + query / 16 * 16 * classes.keys + query % 8 * 16 + query / 8 % 2 * 2];
        for (int64_t key = 0; key < layer.keys; ++key)
          own[key / 8 * 128 + key % 8 / 2 * 4 + key % 2] += row[key];
      }
    }
  }
  return bias;
}

}  // namespace

std::optional<ShortAttentionForm> short_attention_form(const LayerCursor& cursor) {
  // With more, a multiprocessor's registers would hold only one block.
  constexpr int64_t kMostKeys = 304;
  const auto* layer = cursor.layer<AttentionLayer>();
  if (!layer || !fits_registers(*layer, 8) || cursor.program[layer->inputs[0]].type != DType::Float16 ||
      layer->keys > kMostKeys || layer->head_size > 128 || layer->value_size > 64 ||
      layer->value_size % 16 != 0 || !(layer->scale > 0))
    return {};
  const int value_size = layer->value_size > 32 ? 64 : 32;
  return ShortAttentionForm{
      .keys = static_cast<int>(round_up(layer->keys, 16)),
      .head_size = static_cast<int>(round_up(layer->head_size, 16)),
      .value_size = value_size,
      .mask_count = static_cast<int>(layer->masks.size()),
      .has_bias = has_constant_bias(cursor.program, *layer),
      .uses_wgmma = cursor.device.runs_hopper_kernels && layer->head_size > 32 && value_size == 64,
      .epilogue = form_in_runs(cursor.program, layer->epilogue, value_size / 4)};
}

LoadedShortAttention::LoadedShortAttention(const LayerCursor& cursor, runtime::WeightCache& cache,
                                           const ShortAttentionForm& form, int rounds)
    : attention_(cursor, cache) {
  attention_.share_queries(ShortAttentionForm::kTileQueries, 1, rounds);
  if (!form.has_bias) return;
  const BiasClasses classes(attention_.layer);
  const std::vector<float> bias = pack_bias(cursor.program, attention_.layer, classes);
  bias_ = cache.copy_of(std::as_bytes(std::span(bias)));
  classes_ = cache.copy_of(std::as_bytes(std::span(classes.head_starts)));
}

}  // namespace octavo::cuda
