#include "backends/cuda/hopper/head_layouts.h"

#include <algorithm>

namespace octavo::cuda {
namespace {

using ir::AttentionLayer;

std::optional<HeadLayout> layout_of(const AttentionLayer& layer, const AttentionLayer::Operand& operand,
                                    int64_t size) {
  const std::vector<int64_t>& starts = operand.tokens;
  const int64_t tokens = std::ssize(starts) / layer.sequences;
  const auto stride = [&](int64_t count, int64_t distance) {
    return count > 1 ? distance : round_up(size, 8);
  };
  const auto apart = [&](int64_t index) { return starts[index % std::ssize(starts)] - starts[0]; };
  const HeadLayout layout{starts[0],
                          {size, tokens, layer.heads, layer.sequences},
                          {stride(tokens, apart(1)), stride(layer.heads, operand.head_stride),
                           stride(layer.sequences, apart(tokens))}};
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    if (apart(i) != i / tokens * layout.strides[2] + i % tokens * layout.strides[0]) return {};
  }
  const auto is_mappable = [](int64_t elements) { return elements > 0 && elements % 8 == 0; };
  if (layout.first % 8 != 0 || !std::ranges::all_of(layout.strides, is_mappable)) return {};
  return layout;
}

}  // namespace

std::optional<HeadLayouts> head_layouts(const AttentionLayer& layer) {
  const auto queries = layout_of(layer, layer.query, layer.head_size),
             keys = layout_of(layer, layer.key, layer.head_size),
             values = layout_of(layer, layer.value, layer.value_size);
  if (!queries || !keys || !values) return {};
  return HeadLayouts{*queries, *keys, *values};
}

}  // namespace octavo::cuda
