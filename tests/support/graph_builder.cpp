#include "support/graph_builder.h"

#include "graph/verify.h"
#include "ops/infer.h"
#include "tensor/convert.h"

namespace octavo::test {

std::string GraphBuilder::input(const std::string& name, Shape shape, DType type) {
  graph_.inputs.push_back({name, type, std::move(shape)});
  return name;
}

std::string GraphBuilder::constant(Tensor value, std::string name) {
  if (name.empty()) name = "constant_" + std::to_string(graph_.constants.size());
  graph_.constants[name] = std::move(value);
  return name;
}

std::string GraphBuilder::scalar(float value) { return constant(make_scalar(value)); }

std::string GraphBuilder::integers(const std::vector<int64_t>& values) {
  return constant(make_vector(values));
}

std::string GraphBuilder::op(const std::string& op, std::vector<std::string> inputs, Attributes attributes,
                             std::string output) {
  op_with_outputs(1, op, std::move(inputs), std::move(attributes));
  std::string& result = graph_.nodes.back().outputs[0];
  if (!output.empty()) result = std::move(output);
  return result;
}

std::vector<std::string> GraphBuilder::op_with_outputs(size_t count, const std::string& op,
                                                       std::vector<std::string> inputs,
                                                       Attributes attributes) {
  Node node{op + "_" + std::to_string(graph_.nodes.size()), op, std::move(inputs), {}, std::move(attributes)};
  for (size_t i = 0; i < count; ++i) node.outputs.push_back(node.name + ":" + std::to_string(i));
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

std::string GraphBuilder::quantize_dequantize(const std::string& tensor, float scale, int zero_point,
                                              DType type) {
  const std::string step = scalar(scale), zero = constant(cast(make_scalar(zero_point), type));
  return op("DequantizeLinear", {op("QuantizeLinear", {tensor, step, zero}), step, zero});
}

Graph GraphBuilder::finish(const std::vector<std::string>& outputs) const {
  Graph graph = graph_;
  const ops::TypeMap types = ops::infer_types(graph);
  for (const std::string& name : outputs) {
    const auto found = types.find(name);
    graph.outputs.push_back(found == types.end() ? Port{name}
                                                 : Port{name, found->second.type, found->second.shape});
  }
  verify(graph);
  return graph;
}

std::string operators_of(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) text += (text.empty() ? "" : " ") + node.op;
  return text;
}

}  // namespace octavo::test
