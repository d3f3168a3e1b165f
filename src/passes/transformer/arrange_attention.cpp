// Rewrites that bring other spellings of attention to the one that is fused.

#include <numeric>

#include "base/arithmetic.h"
#include "ops/kernel.h"
#include "passes/match/pattern.h"
#include "passes/patch_writer.h"
#include "passes/transformer/arrange.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

using namespace match;

Shape swapping_last_two(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 1], order[rank - 2]);
  return order;
}

bool transposes_matrices(const Subject& result) {
  const Shape order = result.node->integers("perm");
  return order.size() >= 2 && order == swapping_last_two(order.size());
}

bool is_float_tensor(const Subject& subject) {
  return is_typed(subject) && subject.type()->type == DType::Float32;
}

bool is_last_axis_shared(const Subject& term) {
  return is_float_tensor(term) && term.type()->shape.size() > 2 && term.type()->shape.back() == 1;
}

// A row for each line of a grid and each of its columns, with ones at the keys that lie there.
Tensor grid_indicators(int64_t lines, int64_t columns, int64_t rows) {
  Tensor indicators(DType::Float32, {rows, lines * columns});
  const auto values = indicators.values<float>();
  for (int64_t key = 0; key < lines * columns; ++key)
    values[key / columns * lines * columns + key] = values[(lines + key % columns) * lines * columns + key] =
        1;
  return indicators;
}

}  // namespace

Outcome transpose_second_product(const Node& node, Sweep& sweep) {
  static const Pattern values = any().when(is_float_tensor), weights = op("Softmax").when(is_typed),
                       turned = op("Transpose", {weights})
                                    .when(transposes_matrices)
                                    .require(is_read_once, "the transposed weights are read elsewhere too"),
                       product = op("MatMul", {values, turned});
  const Match found = product.match(node, sweep);
  if (!found) return found.miss();
  // The result would match again, with the factors exchanged.
  if (const Node* source = found[values].node; source && source->op == "Softmax")
    return found.decline("both factors are the results of a Softmax");
  const size_t rank = found[values].type()->shape.size();
  if (rank != found[weights].type()->shape.size()) return found.decline("the factors differ in rank");

  PatchWriter writer(sweep, node);
  writer.patch.removed = {found[turned].node, &node};
  const std::string rows = writer.add("Transpose", {found[values].name}, {{"perm", swapping_last_two(rank)}});
  writer.add("Transpose", {writer.add({node.name, "MatMul", {found[weights].name, rows}})},
             {{"perm", swapping_last_two(rank)}});
  return writer.finish(node.outputs);
}

Outcome scale_queries(const Node& node, Sweep& sweep) {
  const auto is_activation = [](const Subject& factor) {
    return is_float_tensor(factor) && !is_constant(factor) &&
           (!factor.node || factor.node->op != "DequantizeLinear");
  };
  const auto varies = [](const Subject& factor) { return factor.value()->size() > 1; };
  static const Pattern queries = any().when(is_activation),
                       scores = op("MatMul", {queries, any().when(is_activation)})
                                    .require(is_read_once, "the scores are read elsewhere too"),
                       factor = constant().when(is_last_axis_shared).when(varies),
                       scaled = (scores * factor).when(is_typed),
                       reader = op("Softmax", {scaled}) | (scaled + any());
  const Match found = reader.match(node, sweep);
  if (!found) return found.miss();
  Shape shape = found[scaled].type()->shape;
  shape.back() = found[queries].type()->shape.back();
  if (shape != found[queries].type()->shape) return found.decline("the queries are broadcast");

  const Node& multiply = *found[scaled].node;
  PatchWriter writer(sweep, multiply);
  writer.patch.removed = {found[scores].node, &multiply};
  Node product = *found[scores].node;
  product.inputs[0] = writer.add({multiply.name, "Mul", {found[queries].name, found[factor].name}});
  writer.add(std::move(product));
  return writer.finish(multiply.outputs);
}

Outcome join_bias_terms(const Node& node, Sweep& sweep) {
  static const Pattern scores = op("MatMul").when(is_float_tensor),
                       grid = op("Reshape", {scores}).when(is_typed), first = any().when(is_float_tensor),
                       second = any().when(is_float_tensor),
                       partial = (grid + first).require(is_read_once, "the scores are read elsewhere too"),
                       total = (partial + second).require(is_read_once, "the scores are read elsewhere too"),
                       biased = op("Reshape", {total}).when(is_typed), softmax = op("Softmax", {biased});
  const Match found = softmax.match(node, sweep);
  if (!found) return found.miss();
  const Shape& shape = found[scores].type()->shape;
  if (found[biased].type()->shape != shape ||
      ops::broadcast_shapes(found[first].type()->shape, found[second].type()->shape) !=
          found[grid].type()->shape)
    return NoMatch{};

  PatchWriter writer(sweep, *found[total].node);
  writer.patch.removed = {found[partial].node, found[total].node, found[biased].node};
  const std::string bias =
      writer.add({found[partial].node->name, "Add", {found[first].name, found[second].name}});
  writer.add({found[total].node->name, "Add", {found[scores].name, writer.reshape(bias, shape)}});
  return writer.finish(found[biased].node->outputs);
}

Outcome fold_separable_bias(const Node& node, Sweep& sweep) {
  // Longer queries would leave the tensor cores' kernels.
  constexpr int64_t kLongestQuery = 256, kVector = 8;
  static const Pattern queries = any().when(is_float_tensor), keys = any().when(is_float_tensor),
                       scores = op("MatMul", {queries, keys})
                                    .require(is_read_once, "the scores are read elsewhere too"),
                       by_line = any().when(is_last_axis_shared), by_column = any().when(is_float_tensor),
                       bias = op("Reshape", {by_line + by_column}).when(is_typed),
                       biased = (scores + bias).when(is_typed), softmax = op("Softmax", {biased});
  const Match found = softmax.match(node, sweep);
  if (!found) return found.miss();

  const Shape &all = found[biased].type()->shape, &line_shape = found[by_line].type()->shape;
  Shape query_shape = found[queries].type()->shape, key_shape = found[keys].type()->shape,
        column_shape = line_shape;
  const int64_t lines = line_shape.end()[-2], columns = all.back() / lines,
                rows = element_count(all) / all.back();
  column_shape.end()[-2] = 1, column_shape.back() = columns;
  const bool is_separable = all.size() >= 2 && found[bias].type()->shape == all &&
                            lines * columns == all.back() && found[by_column].type()->shape == column_shape &&
                            element_count(line_shape) == rows * lines;
  if (!is_separable || query_shape.size() != all.size() || key_shape.size() != all.size() ||
      element_count(query_shape) != rows * query_shape.back() ||
      element_count(key_shape) * all.end()[-2] != element_count(all) * query_shape.back())
    return found.decline("the bias is no sum of a term for each line of keys and one for each column");
  const int64_t added = round_up(query_shape.back() + lines + columns, kVector) - query_shape.back();
  if (query_shape.back() + added > kLongestQuery)
    return found.decline("the keys have too many lines and columns");

  const Node& add = *found[biased].node;
  PatchWriter writer(sweep, add);
  writer.patch.removed = {found[scores].node, &add};
  const auto with_last = [&](int64_t size) { return query_shape.back() = size, query_shape; };
  std::vector parts{found[queries].name, writer.reshape(found[by_line].name, with_last(lines)),
                    writer.reshape(found[by_column].name, with_last(columns))};
  if (const int64_t padding = added - lines - columns; padding > 0)
    parts.push_back(writer.add(
        "Expand", {writer.constant(make_scalar(0.0f)), writer.constant(make_vector(with_last(padding)))}));
  key_shape.end()[-2] = added;
  const std::string indicators = writer.add(
      "Expand",
      {writer.constant(grid_indicators(lines, columns, added)), writer.constant(make_vector(key_shape))});
  Node product = *found[scores].node;
  product.origins.push_back(add.name);
  product.inputs = {writer.add("Concat", std::move(parts), {{"axis", int64_t{-1}}}),
                    writer.add("Concat", {found[keys].name, indicators}, {{"axis", int64_t{-2}}})};
  writer.add(std::move(product));
  return writer.finish(add.outputs);
}

}  // namespace octavo::passes
