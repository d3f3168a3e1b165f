#include "passes/patch_writer.h"
#include "passes/portable/rewrites.h"

namespace octavo::passes {
namespace {

bool is_fixed(const std::string& tensor, const Sweep& sweep) {
  const Node* dequantize = sweep.index.producer(tensor, "DequantizeLinear");
  return sweep.value(dequantize ? dequantize->inputs[0] : tensor) != nullptr;
}

Outcome separate_from_convolution(const Node& node, Sweep& sweep) {
  if (!node.has_input(2) || (is_fixed(node.inputs[1], sweep) && is_fixed(node.inputs[2], sweep)))
    return NoMatch{};
  Shape by_channel(sweep.type(node.outputs[0])->rank() - 1, 1);
  by_channel[0] = -1;
  PatchWriter writer(sweep, node);
  writer.patch.removed = {&node};
  Node product = node;
  product.inputs.resize(2);
  const std::string sums = writer.add(std::move(product));
  writer.add("Add", {sums, writer.reshape(node.inputs[2], by_channel)});
  return writer.finish(node.outputs);
}

Outcome separate_from_gemm(const Node& node, Sweep& sweep) {
  const ops::TensorType* bias = node.has_input(2) ? sweep.type(node.inputs[2]) : nullptr;
  const bool is_by_column =
      !bias || (is_fixed(node.inputs[2], sweep) && (bias->rank() < 2 || bias->shape[0] == 1));
  if (is_by_column && is_fixed(node.inputs[1], sweep) && !node.integer("transA", 0)) return NoMatch{};
  PatchWriter writer(sweep, node);
  writer.patch.removed = {&node};
  const auto scaled = [&](const std::string& tensor, std::string_view factor) {
    const float by = node.real(factor, 1);
    return by == 1 ? tensor : writer.add("Mul", {tensor, writer.constant(make_scalar(by))});
  };
  const std::string left =
      node.integer("transA", 0) ? writer.add("Transpose", {node.inputs[0]}) : node.inputs[0];
  Node product{node.name, "MatMul", {left, node.inputs[1]}, {}, {}, {}, node.origins};
  if (is_fixed(node.inputs[1], sweep)) {
    product.op = "Gemm";
    product.attributes["transB"] = node.integer("transB", 0);
  } else if (node.integer("transB", 0)) {
    product.inputs[1] = writer.add("Transpose", {node.inputs[1]});
  }
  const std::string result = scaled(writer.add(std::move(product)), "alpha");
  if (bias && node.real("beta", 1) != 0) writer.add("Add", {result, scaled(node.inputs[2], "beta")});
  return writer.finish(node.outputs);
}

}  // namespace

Outcome separate_bias(const Node& node, Sweep& sweep) {
  const bool convolves = node.op == "Conv" || node.op == "ConvTranspose";
  if (!convolves && node.op != "Gemm") return NoMatch{};
  const ops::TensorType* result = sweep.type(node.outputs[0], 0);
  if (!result || result->type != DType::Float32) return NoMatch{};
  return convolves ? separate_from_convolution(node, sweep) : separate_from_gemm(node, sweep);
}

}  // namespace octavo::passes
