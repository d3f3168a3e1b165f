#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/platform/caches.h"
#include "base/parallel.h"
#include "base/transpose.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

// A task packs one head's keys and values, and takes its queries through both products a tile at a time, so
// that only a tile's scores ever exist.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Setting& setting, const AttentionLayer& layer, const ShortAttention* shorts)
      : routines_(setting.routines),
        shorts_(shorts),
        layer_(layer),
        epilogue_(setting.program, layer.epilogue, setting.cache),
        // An odd number of cache lines, so that a column does not crowd into a few of the cache's sets.
        key_pitch_(round_up(layer.keys, kLine) | kLine),
        value_pitch_(round_up(layer.value_size, kLine)),
        staging_pitch_(round_up(layer.head_size, kLine)),
        task_queries_(round_up(ceil_div(layer.queries, ceil_div(workers_, layer.sequences * layer.heads)),
                               kAttentionRows)) {}

  size_t workspace_bytes() const override { return workers_ * scratch_floats() * sizeof(float); }

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    const int64_t parts = ceil_div(layer_.queries, task_queries_),
                  tasks = layer_.sequences * layer_.heads * parts;
    const auto task = [&](int64_t index, int worker) {
      const Head head = head_at(index / parts), next = head_at(std::min(index + 1, tasks - 1) / parts);
      const int64_t keys = keys_in_use(launch, head);
      const bool narrows = shorts_ && has_small_scores(launch, head, keys);
      AttentionTile tile = pack(launch, head, keys, narrows,
                                reinterpret_cast<float*>(launch.workspace) + worker * scratch_floats());
      const int64_t begin = index % parts * task_queries_,
                    end = std::min(begin + task_queries_, layer_.queries);
      for (int64_t first = begin; first < end; first += kAttentionRows) {
        aim(tile, launch, head, first);
        fetch_ahead(launch, next, first);
        (narrows ? shorts_->attend : routines_.attend)(tile);
        routines_.finish(epilogue, {.sums = tile.results,
                                    .pitch = value_pitch_,
                                    .element = Element::Float32,
                                    .row_count = std::min<int64_t>(kAttentionRows, end - first),
                                    .rows = &layer_.output_rows[head.sequence * layer_.queries + first],
                                    .first_channel = head.index * layer_.value_size,
                                    .channel_count = layer_.value_size});
      }
    };
    parallel_for(tasks, task, workers_);
  }

 private:
  static constexpr int64_t kLine = 16;

  struct Head {
    int64_t sequence, index;
  };

  Head head_at(int64_t index) const { return {index / layer_.heads, index % layer_.heads}; }

  int64_t scratch_floats() const {
    return (layer_.head_size + 1 + kAttentionRows) * key_pitch_ +
           (layer_.keys + 2 + kAttentionRows) * std::max(value_pitch_, staging_pitch_) + kChannelGroup;
  }

  const float* head_of(const Launch& launch, size_t input, const AttentionLayer::Operand& operand,
                       Head head) const {
    return launch.address<const float>(layer_.inputs[input]) + head.index * operand.head_stride;
  }

  const float* mask_row(const Launch& launch, size_t index, Head head, int64_t query) const {
    const AttentionLayer::Mask& mask = layer_.masks[index];
    return launch.address<const float>(layer_.inputs[3 + index]) +
           mask.heads[head.sequence * layer_.heads + head.index] + query * mask.query_stride;
  }

  // All but the last keys that a mask hides from every query. Such padding would take time, and would change
  // how the other values are rounded to 16 bits.
  int64_t keys_in_use(const Launch& launch, Head head) const {
    int64_t count = layer_.keys;
    for (size_t m = 0; m < layer_.masks.size(); ++m) {
      int64_t seen = 1;
      const int64_t rows = layer_.masks[m].query_stride == 0 ? 1 : layer_.queries;
      for (int64_t query = rows - 1; query >= 0 && seen < count; --query) {
        const float* row = mask_row(launch, m, head, query);
        int64_t end = count;
        while (end > seen && row[end - 1] == -INFINITY) --end;
        seen = end;
      }
      count = seen;
    }
    return count;
  }

  // In 16 bits a score's error grows with the lengths of its factors. Up to this it stays near a thousandth.
  bool has_small_scores(const Launch& launch, Head head, int64_t keys) const {
    constexpr float kLargestScore = 64;
    const auto longest = [&](size_t input, const AttentionLayer::Operand& operand, int64_t all,
                             int64_t count) {
      return shorts_->longest_row(head_of(launch, input, operand, head), &operand.tokens[head.sequence * all],
                                  count, layer_.head_size);
    };
    return longest(0, layer_.query, layer_.queries, layer_.queries) *
               longest(1, layer_.key, layer_.keys, keys) * std::abs(layer_.scale) <=
           kLargestScore;
  }

  // A head's tokens are too far apart for the hardware to foresee.
  void fetch_ahead(const Launch& launch, Head head, int64_t first) const {
    const auto fetch = [&](size_t input, const AttentionLayer::Operand& operand, int64_t count) {
      for (int64_t token = first; token < std::min(first + kAttentionRows, count); ++token) {
        const float* row =
            head_of(launch, input, operand, head) + operand.tokens[head.sequence * count + token];
        for (int64_t i = 0; i < (input < 2 ? layer_.head_size : layer_.value_size); i += kLine)
          fetch_to_l2(row + i);
      }
    };
    fetch(0, layer_.query, layer_.queries);
    fetch(1, layer_.key, layer_.keys);
    fetch(2, layer_.value, layer_.keys);
  }

  static void copy_tokens(const float* from, std::span<const int64_t> tokens, int64_t size, float* to) {
    for (const int64_t token : tokens)
      to = std::fill_n(std::copy_n(from + token, size, to), round_up(size, kLine) - size, 0.0f);
  }

  AttentionTile pack(const Launch& launch, Head head, int64_t count, bool narrows, float* scratch) const {
    constexpr int64_t kSide = Transposer<float>::kSide;
    const int64_t size = layer_.head_size;
    float *keys = scratch, *key_units = keys + size * key_pitch_, *values = key_units + key_pitch_;
    float *value_units = values + count * value_pitch_, *value_means = value_units + value_pitch_;
    float* scores = value_means + value_pitch_;
    const auto tokens = [&](const AttentionLayer::Operand& operand) {
      return std::span(operand.tokens).subspan(head.sequence * layer_.keys, count);
    };
    // The keys wait in the values' place to be transposed.
    copy_tokens(head_of(launch, 1, layer_.key, head), tokens(layer_.key), size, values);
    const int64_t squares_end = size / kSide * kSide;
    for (int64_t i = 0; i < squares_end; i += kSide) {
      for (int64_t token = 0; token < count; token += kSide)
        Transposer<float>::transpose(values + token * staging_pitch_ + i, staging_pitch_, count - token,
                                     keys + i * key_pitch_ + token, key_pitch_);
    }
    for (int64_t i = squares_end; i < size; ++i) {
      for (int64_t token = 0; token < count; ++token)
        keys[i * key_pitch_ + token] = values[token * staging_pitch_ + i];
    }
    for (int64_t i = 0; i < size; ++i) std::fill_n(keys + i * key_pitch_ + count, key_pitch_ - count, 0.0f);
    copy_tokens(head_of(launch, 2, layer_.value, head), tokens(layer_.value), layer_.value_size, values);
    if (narrows) {
      shorts_->narrow_columns(keys, size, key_pitch_, key_units, nullptr);
      shorts_->narrow_columns(values, count, value_pitch_, value_units, value_means);
    }
    return {.mask_count = static_cast<int32_t>(layer_.masks.size()),
            .scale = layer_.scale,
            .key_count = count,
            .head_size = size,
            .query_pitch = staging_pitch_,
            .keys = keys,
            .key_pitch = key_pitch_,
            .values = values,
            .value_pitch = value_pitch_,
            .scores = scores,
            .results = scores + kAttentionRows * key_pitch_,
            .key_units = key_units,
            .value_units = value_units,
            .value_means = value_means};
  }

  // A tile that overhangs repeats the last query.
  void aim(AttentionTile& tile, const Launch& launch, Head head, int64_t first) const {
    static_assert(std::extent_v<decltype(tile.masks)> == AttentionLayer::kMostMasks);
    for (int r = 0; r < kAttentionRows; ++r) {
      const int64_t query = std::min(first + r, layer_.queries - 1);
      tile.queries[r] = head_of(launch, 0, layer_.query, head) +
                        layer_.query.tokens[head.sequence * layer_.queries + query];
      for (size_t m = 0; m < layer_.masks.size(); ++m) tile.masks[m][r] = mask_row(launch, m, head, query);
    }
  }

  const Routines& routines_;
  // Null for products in FP32.
  const ShortAttention* shorts_;
  const AttentionLayer& layer_;
  LoadedEpilogue epilogue_;
  int workers_ = thread_count();
  int64_t key_pitch_, value_pitch_, staging_pitch_, task_queries_;
};

}  // namespace

KernelPointer make_attention(const Setting& setting, const AttentionLayer& layer) {
  return std::make_unique<AttentionKernel>(setting, layer, nullptr);
}

// Only the rounding of a result to 8 bits hides that of its factors.
bool suits_short_attention(const Routines& routines, const Program& program, const AttentionLayer& layer) {
  return routines.short_attention && layer.allows_half &&
         std::ranges::all_of(layer.epilogue.outputs,
                             [&](const auto& output) { return size_of(program[output.value].type) == 1; });
}

KernelPointer make_short_attention(const Setting& setting, const AttentionLayer& layer) {
  return std::make_unique<AttentionKernel>(setting, layer, setting.routines.short_attention);
}

}  // namespace octavo::cpu
