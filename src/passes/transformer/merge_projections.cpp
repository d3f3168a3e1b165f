#include <algorithm>
#include <optional>

#include "graph/qdq.h"
#include "ops/weight_memo.h"
#include "passes/patch_writer.h"
#include "passes/transformer/arrange.h"
#include "passes/transformer/projection.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

// A MatMul with constant weights, and its bias.
struct Sibling {
  std::vector<const Node*> nodes;
  Tensor weights;
  /// One entry a column. There are no scales if the weights are float.
  std::vector<float> scales, bias;

  const std::string& result() const { return nodes.back()->outputs[0]; }
};

std::vector<float> by_column(const Tensor& constant, int64_t columns) {
  std::vector<float> values = to_floats(constant);
  values.resize(columns, values[0]);
  return values;
}

bool read_weights(const std::string& tensor, const Sweep& sweep, Sibling& sibling) {
  const Node* dequantize = sweep.index.producer(tensor, kDequantize);
  sibling.weights = *sweep.value(dequantize ? dequantize->inputs[0] : tensor);
  if (!dequantize) return sibling.weights.type() == DType::Float32;
  const Tensor* scale = sweep.value(dequantize->inputs[1]);
  if (!scale || sibling.weights.type() != DType::Int8 || scale->rank() > 1 ||
      (scale->size() > 1 && normalise_axis(dequantize->integer("axis", 1), 2) != 1))
    return false;
  sibling.scales = by_column(*scale, sibling.weights.dim(1));
  if (!dequantize->has_input(2)) return true;
  const Tensor* zero_point = sweep.value(dequantize->inputs[2]);
  return zero_point && std::ranges::count(to_integers(*zero_point), 0) == zero_point->size();
}

std::optional<Sibling> as_sibling(const Node& node, const Sweep& sweep) {
  Sibling sibling{{&node}};
  if (node.op != "MatMul" || !is_projection(node, sweep) || !read_weights(node.inputs[1], sweep, sibling))
    return std::nullopt;
  sibling.bias.resize(sibling.weights.dim(1));
  const Node* add = sweep.index.sole_consumer(node.outputs[0]);
  if (const int input = add && add->op == "Add" ? row_wise_input(*add, sweep) : -1; input >= 0) {
    sibling.bias = by_column(*sweep.value(add->inputs[1 - input]), sibling.weights.dim(1));
    sibling.nodes.push_back(add);
  }
  return feeds_attention(sibling.result(), sweep) ? std::optional(std::move(sibling)) : std::nullopt;
}

Tensor side_by_side(const std::vector<Sibling>& siblings, int64_t columns) {
  const Tensor& first = siblings[0].weights;
  Tensor all(first.type(), {first.dim(0), columns});
  std::byte* out = all.bytes().data();
  for (int64_t row = 0; row < first.dim(0); ++row) {
    for (const Sibling& sibling : siblings) {
      const size_t bytes = sibling.weights.byte_size() / first.dim(0);
      out = std::copy_n(sibling.weights.bytes().data() + row * bytes, bytes, out);
    }
  }
  return all;
}

}  // namespace

Outcome merge_projections(const Node& node, Sweep& sweep) {
  const auto own = as_sibling(node, sweep);
  if (!own) return NoMatch{};
  std::vector<Sibling> siblings;
  for (const Node* reader : sweep.index.consumers(node.inputs[0])) {
    auto sibling = as_sibling(*reader, sweep);
    if (sibling && reader->inputs[0] == node.inputs[0] && sibling->weights.type() == own->weights.type())
      siblings.push_back(std::move(*sibling));
  }
  if (siblings.size() < 2) return NoMatch{};

  PatchWriter writer(sweep, node);
  std::vector<float> scales, bias;
  std::vector<std::string> results;
  std::vector<Tensor> weights;
  Shape widths;
  Node product = node;
  for (const Sibling& sibling : siblings) {
    scales.insert(scales.end(), sibling.scales.begin(), sibling.scales.end());
    bias.insert(bias.end(), sibling.bias.begin(), sibling.bias.end());
    results.push_back(sibling.result());
    weights.push_back(sibling.weights);
    widths.push_back(sibling.weights.dim(1));
    for (const Node* merged : sibling.nodes) {
      writer.patch.removed.push_back(merged);
      if (merged != &node) product.origins.push_back(merged->name);
    }
  }
  product.inputs[1] = writer.constant(
      *ops::remembered("side by side", 0, weights, [&] { return side_by_side(siblings, std::ssize(bias)); }));
  if (!scales.empty())
    product.inputs[1] =
        writer.add("DequantizeLinear", {product.inputs[1], writer.constant(make_vector(scales))},
                   {{"axis", int64_t{1}}});
  const std::string biased =
      writer.add("Add", {writer.add(std::move(product)), writer.constant(make_vector(bias))});
  writer.add("Split", {biased, writer.constant(make_vector(widths))}, {{"axis", int64_t{-1}}});
  return writer.finish(std::move(results));
}

}  // namespace octavo::passes
