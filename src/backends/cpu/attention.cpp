#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/team.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace runtime;

// A task packs one head's keys and values, and takes its queries through both products a tile at a time, so
// that only a tile's scores ever exist.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Setting& setting, const AttentionLayer& layer)
      : routines_(setting.routines),
        layer_(layer),
        epilogue_(setting.program, layer.epilogue, setting.cache),
        // An odd number of cache lines, so that a column does not crowd into a few of the cache's sets.
        key_pitch_(round_up(layer.keys, kLine) | kLine),
        value_pitch_(round_up(layer.head_size, kLine)),
        task_queries_(round_up(ceil_div(layer.queries, ceil_div(workers_, layer.sequences * layer.heads)),
                               kAttentionRows)) {}

  size_t workspace_bytes() const override { return workers_ * scratch_floats() * sizeof(float); }

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    const int64_t parts = ceil_div(layer_.queries, task_queries_);
    const auto task = [&](int64_t index, int worker) {
      const Head head{index / parts / layer_.heads, index / parts % layer_.heads};
      AttentionTile tile =
          pack(launch, head, reinterpret_cast<float*>(launch.workspace) + worker * scratch_floats());
      const int64_t begin = index % parts * task_queries_,
                    end = std::min(begin + task_queries_, layer_.queries);
      for (int64_t first = begin; first < end; first += kAttentionRows) {
        aim(tile, launch, head, first);
        routines_.attend(tile);
        routines_.finish(epilogue, {.sums = tile.results,
                                    .pitch = value_pitch_,
                                    .element = Element::Float32,
                                    .row_count = std::min<int64_t>(kAttentionRows, end - first),
                                    .rows = &layer_.output_rows[head.sequence * layer_.queries + first],
                                    .first_channel = head.index * layer_.head_size,
                                    .channel_count = layer_.head_size});
      }
    };
    share_out(layer_.sequences * layer_.heads * parts, task, workers_);
  }

 private:
  static constexpr int64_t kLine = 16;

  struct Head {
    int64_t sequence, index;
  };

  int64_t scratch_floats() const {
    return (layer_.head_size + kAttentionRows) * key_pitch_ + (layer_.keys + kAttentionRows) * value_pitch_ +
           kChannelGroup;
  }

  const float* head_of(const Launch& launch, size_t input, const AttentionLayer::Operand& operand,
                       Head head) const {
    return launch.address<const float>(layer_.inputs[input]) + head.index * operand.head_stride;
  }

  AttentionTile pack(const Launch& launch, Head head, float* scratch) const {
    const int64_t size = layer_.head_size, count = layer_.keys;
    float *keys = scratch, *values = keys + size * key_pitch_, *scores = values + count * value_pitch_;
    const float *all_keys = head_of(launch, 1, layer_.key, head),
                *all_values = head_of(launch, 2, layer_.value, head);
    for (int64_t token = 0; token < count; ++token) {
      const float* key = all_keys + layer_.key.tokens[head.sequence * count + token];
      for (int64_t i = 0; i < size; ++i) keys[i * key_pitch_ + token] = key[i];
      float* value = values + token * value_pitch_;
      std::fill(std::copy_n(all_values + layer_.value.tokens[head.sequence * count + token], size, value),
                value + value_pitch_, 0.0f);
    }
    for (int64_t i = 0; i < size; ++i) std::fill_n(keys + i * key_pitch_ + count, key_pitch_ - count, 0.0f);
    return {.mask_count = static_cast<int32_t>(layer_.masks.size()),
            .scale = layer_.scale,
            .key_count = count,
            .head_size = size,
            .keys = keys,
            .key_pitch = key_pitch_,
            .values = values,
            .value_pitch = value_pitch_,
            .scores = scores,
            .results = scores + kAttentionRows * key_pitch_};
  }

  // A tile that overhangs repeats the last query.
  void aim(AttentionTile& tile, const Launch& launch, Head head, int64_t first) const {
    static_assert(std::extent_v<decltype(tile.masks)> == AttentionLayer::kMostMasks);
    for (int r = 0; r < kAttentionRows; ++r) {
      const int64_t query = std::min(first + r, layer_.queries - 1);
      tile.queries[r] = head_of(launch, 0, layer_.query, head) +
                        layer_.query.tokens[head.sequence * layer_.queries + query];
      for (size_t m = 0; m < layer_.masks.size(); ++m) {
        const AttentionLayer::Mask& mask = layer_.masks[m];
        tile.masks[m][r] = launch.address<const float>(layer_.inputs[3 + m]) +
                           mask.heads[head.sequence * layer_.heads + head.index] + query * mask.query_stride;
      }
    }
  }

  const Routines& routines_;
  const AttentionLayer& layer_;
  LoadedEpilogue epilogue_;
  int workers_ = worker_count();
  int64_t key_pitch_, value_pitch_, task_queries_;
};

}  // namespace

KernelPointer make_attention(const Setting& setting, const AttentionLayer& layer) {
  return std::make_unique<AttentionKernel>(setting, layer);
}

}  // namespace octavo::cpu
