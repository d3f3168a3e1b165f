#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/platform/worker_notes.h"
#include "base/parallel.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

// A task takes a block of one head's queries through both products, so that no more than its scores ever
// exist. A worker packs the keys and values once for all the blocks that it takes in a row.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Setting& setting, const AttentionLayer& layer, Attend* attend)
      : routines_(setting.routines),
        attend_(attend),
        is_in_shorts_(attend != routines_.attend),
        block_rows_(is_in_shorts_ ? kAttentionBlock : kAttentionBlock / kAttentionRows * kAttentionRows),
        layer_(layer),
        epilogue_(setting.program, layer.epilogue, setting.cache),
        // An odd number of cache lines, so that a tile's rows do not crowd into a few of the cache's sets.
        score_pitch_(round_up(layer.keys, kChannelGroup) + kLine),
        value_pitch_(round_up(layer.value_size, kLine)),
        query_pitch_(round_up(layer.head_size, kLine)) {}

  size_t workspace_bytes() const override {
    return Opened::bytes(workers_) + workers_ * scratch_floats() * sizeof(float);
  }

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    const Opened opened(launch.workspace, workers_);
    const int64_t blocks = ceil_div(layer_.queries, block_rows_), heads = layer_.sequences * layer_.heads;
    const auto task = [&](int64_t index, int worker) {
      const Head head = head_at(index / blocks), next = head_at(std::min(index / blocks + 1, heads - 1));
      float* results =
          reinterpret_cast<float*>(launch.workspace + Opened::bytes(workers_)) + worker * scratch_floats();
      AttentionHead& state = opened.get(
          worker, index / blocks, [&] { return open(launch, head, results + kResultRows * value_pitch_); });
      const int64_t begin = index % blocks * block_rows_, end = std::min(begin + block_rows_, layer_.queries);
      attend_(state, block_at(launch, head, next, begin, results));
      routines_.finish(epilogue, {.sums = results,
                                  .pitch = value_pitch_,
                                  .element = Element::Float32,
                                  .row_count = end - begin,
                                  .rows = &layer_.output_rows[head.sequence * layer_.queries + begin],
                                  .first_channel = head.index * layer_.value_size,
                                  .channel_count = layer_.value_size});
    };
    parallel_for(heads * blocks, task, workers_);
  }

 private:
  using Opened = WorkerNotes<AttentionHead>;
  static constexpr int64_t kLine = 16, kResultRows = kAttentionBlock + kAttentionRows;

  struct Head {
    int64_t sequence, index;
  };

  Head head_at(int64_t index) const { return {index / layer_.heads, index % layer_.heads}; }

  int64_t matrix_floats(int64_t size) const { return round_up(size, kChannelGroup) * score_pitch_; }
  int64_t queries_at_once() const { return is_in_shorts_ ? kAttentionBlock : kAttentionRows; }
  int64_t scratch_floats() const {
    return (kResultRows + 2) * value_pitch_ +
           queries_at_once() * (query_pitch_ + score_pitch_ + value_pitch_) +
           2 * (matrix_floats(layer_.head_size) + matrix_floats(layer_.value_size));
  }

  AttentionHead open(const Launch& launch, Head head, float* scratch) const {
    const auto take = [&](int64_t floats) { return std::exchange(scratch, scratch + floats); };
    const auto room_to_pack = [&] {
      return PackedHead{false, take(matrix_floats(layer_.head_size)), take(matrix_floats(layer_.value_size))};
    };
    const int64_t keys = keys_in_use(launch, head);
    return {.keys = part(keys_of(launch, head), 0, keys),
            .values = part(values_of(launch, head), 0, keys),
            .scale = layer_.scale,
            .mask_count = static_cast<int32_t>(layer_.masks.size()),
            .query_pitch = query_pitch_,
            .value_pitch = value_pitch_,
            .score_pitch = score_pitch_,
            .queries = take(queries_at_once() * query_pitch_),
            .scores = take(queries_at_once() * score_pitch_),
            .sums = take(queries_at_once() * value_pitch_),
            .floats = room_to_pack(),
            .shorts = room_to_pack(),
            .value_units = take(value_pitch_),
            .value_means = take(value_pitch_)};
  }

  Tokens tokens_of(const Launch& launch, size_t input, const AttentionLayer::Operand& operand, Head head,
                   int64_t count, int64_t size) const {
    return {launch.address<const float>(layer_.inputs[input]) + head.index * operand.head_stride,
            &operand.tokens[head.sequence * count], size, count};
  }
  // Those of the range that exist.
  static Tokens part(const Tokens& all, int64_t first, int64_t count) {
    const int64_t begin = std::clamp<int64_t>(first, 0, all.count),
                  end = std::clamp(first + count, begin, all.count);
    return {all.base, all.offsets + begin, all.size, end - begin};
  }
  Tokens queries_of(const Launch& launch, Head head) const {
    return tokens_of(launch, 0, layer_.query, head, layer_.queries, layer_.head_size);
  }
  Tokens keys_of(const Launch& launch, Head head) const {
    return tokens_of(launch, 1, layer_.key, head, layer_.keys, layer_.head_size);
  }
  Tokens values_of(const Launch& launch, Head head) const {
    return tokens_of(launch, 2, layer_.value, head, layer_.keys, layer_.value_size);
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

  // Each block fetches the queries of the next, and a head's last blocks the keys and values of the next
  // head.
  AttentionBlock block_at(const Launch& launch, Head head, Head next, int64_t first, float* results) const {
    static_assert(std::extent_v<decltype(AttentionBlock::masks)> == AttentionLayer::kMostMasks);
    // Longer rows of a mask are streams that the hardware follows.
    constexpr int64_t kLongestFetchedRow = 512;
    const bool is_last = first + block_rows_ >= layer_.queries;
    const Head later_head = is_last ? next : head;
    const int64_t later_query = is_last ? 0 : first + block_rows_,
                  key = first - std::max<int64_t>(layer_.queries - layer_.keys, 0);
    AttentionBlock block{.queries = part(queries_of(launch, head), first, block_rows_),
                         .results = results,
                         .later = {part(queries_of(launch, later_head), later_query, block_rows_),
                                   part(keys_of(launch, next), key, block_rows_),
                                   part(values_of(launch, next), key, block_rows_)}};
    for (size_t m = 0; m < layer_.masks.size(); ++m) {
      const int64_t step = block.mask_steps[m] = layer_.masks[m].query_stride;
      block.masks[m] = mask_row(launch, m, head, first);
      block.later_masks[m] = mask_row(launch, m, later_head, later_query);
      if (step <= kLongestFetchedRow && block.later_masks[m] != block.masks[m])
        block.later_mask_floats[m] = step * block.later[0].count;
    }
    return block;
  }

  const Routines& routines_;
  Attend* attend_;
  bool is_in_shorts_;
  int64_t block_rows_;
  const AttentionLayer& layer_;
  LoadedEpilogue epilogue_;
  int workers_ = thread_count();
  int64_t score_pitch_, value_pitch_, query_pitch_;
};

}  // namespace

KernelPointer make_attention(const Setting& setting, const AttentionLayer& layer) {
  return std::make_unique<AttentionKernel>(setting, layer, setting.routines.attend);
}

// Only the rounding of a result to 8 bits hides that of its factors.
bool suits_short_attention(const Routines& routines, const Program& program, const AttentionLayer& layer) {
  return routines.attend_in_shorts && layer.allows_half &&
         std::ranges::all_of(layer.epilogue.outputs,
                             [&](const auto& output) { return size_of(program[output.value].type) == 1; });
}

KernelPointer make_short_attention(const Setting& setting, const AttentionLayer& layer) {
  return std::make_unique<AttentionKernel>(setting, layer, setting.routines.attend_in_shorts);
}

}  // namespace octavo::cpu
