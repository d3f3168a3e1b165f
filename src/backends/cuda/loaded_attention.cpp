#include "backends/cuda/loaded_attention.h"

#include <algorithm>
#include <array>

namespace octavo::cuda {

using ir::AttentionLayer;

bool has_aligned_vectors(const AttentionLayer& layer, int64_t alignment) {
  const auto is_aligned = [&](int64_t offset) { return offset % alignment == 0; };
  return is_aligned(layer.head_size) && is_aligned(layer.value_size) &&
         std::ranges::all_of(std::array{&layer.query, &layer.key, &layer.value}, [&](const auto* operand) {
           return is_aligned(operand->head_stride) && std::ranges::all_of(operand->tokens, is_aligned);
         });
}

bool fits_registers(const AttentionLayer& layer, int64_t alignment) {
  return layer.allows_half && layer.head_size <= kLargestHalfHead && layer.value_size <= kLargestHalfValue &&
         has_aligned_vectors(layer, alignment);
}

LoadedAttention::LoadedAttention(const LayerCursor& cursor, runtime::WeightCache& cache)
    : layer(*cursor.layer<AttentionLayer>()), epilogue_(cursor.program, layer.epilogue, cache) {
  const auto operand = [&](const AttentionLayer::Operand& offsets) {
    return AttentionArgs::Operand{nullptr, tables_.add(offsets.tokens, cache), offsets.head_stride};
  };
  args = {.query = operand(layer.query),
          .key = operand(layer.key),
          .value = operand(layer.value),
          .reads_halves = cursor.program[layer.inputs[0]].type == DType::Float16,
          .heads = Divisor(layer.heads),
          .queries = static_cast<int>(layer.queries),
          .keys = static_cast<int>(layer.keys),
          .head_size = static_cast<int>(layer.head_size),
          .value_size = static_cast<int>(layer.value_size),
          .scale = layer.scale,
          .output_rows = tables_.add(layer.output_rows, cache)};
  for (const AttentionLayer::Mask& mask : layer.masks)
    args.masks[args.mask_count++] = {nullptr, tables_.add(mask.heads, cache), mask.query_stride};
}

int LoadedAttention::share_queries(int tile, int workers, int rounds) {
  const int tiles = ceil_div(args.queries, tile), parts = ceil_div(tiles, workers * rounds);
  args.parts = Divisor(parts);
  args.rounds = ceil_div(tiles, parts * workers);
  return ceil_div(tiles, parts * args.rounds);
}

AttentionArgs LoadedAttention::bind(const runtime::Launch& launch) const {
  AttentionArgs bound = args;
  bound.query.data = launch.address(layer.inputs[0]);
  bound.key.data = launch.address(layer.inputs[1]);
  bound.value.data = launch.address(layer.inputs[2]);
  for (int m = 0; m < bound.mask_count; ++m)
    bound.masks[m].data = launch.address<const float>(layer.inputs[3 + m]);
  bound.backwards = Stream::of(launch).next_pass_is_backwards();
  bound.epilogue = epilogue_.bind(launch);
  return bound;
}

}  // namespace octavo::cuda
