#include "passes/transformer/projection.h"

#include <algorithm>

#include "graph/qdq.h"
#include "ops/registry.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

// The longest path between a projection and attention that is looked for.
constexpr int kMostHeadMoves = 24;

bool is_by_channel(const Tensor* constant) {
  return constant && constant->rank() <= 2 &&
         (constant->size() == 1 || constant->size() == constant->dim(-1));
}

bool multiplies_activations(const Node& node, const Sweep& sweep) {
  return node.op == "MatMul" && !stored_constant(node.inputs[0], sweep) &&
         !stored_constant(node.inputs[1], sweep);
}

}  // namespace

const Tensor* stored_constant(const std::string& tensor, const Sweep& sweep) {
  const Node* dequantize = sweep.index.producer(tensor, kDequantize);
  return sweep.value(dequantize ? dequantize->inputs[0] : tensor);
}

const Shape* static_shape(const Sweep& sweep, const std::string& tensor, Aspects aspects) {
  const ops::TensorType* type = sweep.type(tensor, aspects);
  return type && type->rank() > 0 && is_static(type->shape) && element_count(type->shape) > 0 ? &type->shape
                                                                                              : nullptr;
}

bool is_projection(const Node& node, const Sweep& sweep) {
  if ((node.op != "MatMul" && node.op != "Gemm") || node.integer("transA", 0) != 0) return false;
  const Tensor* weights = stored_constant(node.inputs[1], sweep);
  return weights && weights->rank() == 2 && static_shape(sweep, node.outputs[0], 0) &&
         (!node.has_input(2) || is_by_channel(stored_constant(node.inputs[2], sweep)));
}

int row_wise_input(const Node& node, const Sweep& sweep) {
  if (is_projection(node, sweep) || tensor_scale_of(node, sweep.index.graph())) return 0;
  if (node.op != "Add" && node.op != "Sub" && node.op != "Mul" && node.op != "Div") return -1;
  for (const int input : {0, 1}) {
    if (!is_by_channel(sweep.value(node.inputs[1 - input]))) continue;
    // Such a constant can broadcast only the last axis, or add axes.
    const Shape* out = static_shape(sweep, node.outputs[0], 0);
    const Aspects last = out ? size_aspect(std::ssize(*out) - 1) : 0;
    const Shape* in = static_shape(sweep, node.inputs[input], last);
    if (in && out && in->size() == out->size() &&
        in->back() == static_shape(sweep, node.outputs[0], last)->back())
      return input;
  }
  return -1;
}

bool feeds_attention(const std::string& tensor, const Sweep& sweep) {
  const std::string* at = &tensor;
  for (int moves = 0; moves < kMostHeadMoves && !sweep.index.consumers(*at).empty(); ++moves) {
    const Node& reader = *sweep.index.consumers(*at)[0];
    if (multiplies_activations(reader, sweep)) return true;
    if (!ops::only_moves_data(reader) && reader.op != "Mul" && reader.op != "Div") break;
    at = reader.outputs.data();
  }
  return false;
}

bool comes_from_attention(const std::string& tensor, const Sweep& sweep) {
  const Node* writer = sweep.index.producer(tensor);
  for (int moves = 0; moves < kMostHeadMoves && writer && ops::only_moves_data(*writer); ++moves)
    writer = sweep.index.producer(writer->inputs[0]);
  return writer && multiplies_activations(*writer, sweep);
}

}  // namespace octavo::passes
