#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace octavo::test {

using Attributes = decltype(Node::attributes);

/// Writes graphs for tests. Each call returns the name of the tensor that it made:
///
///   GraphBuilder g;
///   const auto y = g.op("Conv", {g.input("x", {1, 3, 8, 8}), g.constant(weight)}, {{"strides", Shape{2,
///   2}}}); Graph graph = g.finish({g.op("Relu", {y})});
class GraphBuilder {
 public:
  explicit GraphBuilder(int64_t opset = 13) { graph_.opset = opset; }

  std::string input(const std::string& name, Shape shape, DType type = DType::Float32);
  std::string constant(Tensor value, std::string name = "");
  std::string scalar(float value);
  std::string integers(const std::vector<int64_t>& values);

  /// Nodes are named by operator and position, such as "Conv_0", and their results "Conv_0:0" by default.
  std::string op(const std::string& op, std::vector<std::string> inputs, Attributes attributes = {},
                 std::string output = "");
  std::vector<std::string> op_with_outputs(size_t count, const std::string& op,
                                           std::vector<std::string> inputs, Attributes attributes = {});

  /// QuantizeLinear and then DequantizeLinear, per tensor.
  std::string quantize_dequantize(const std::string& tensor, float scale, int zero_point = 0,
                                  DType type = DType::Int8);

  /// The verified graph, its outputs typed by inference.
  Graph finish(const std::vector<std::string>& outputs) const;

 private:
  Graph graph_;
};

/// The graph's operators in order, such as "Conv Relu".
std::string operators_of(const Graph& graph);

}  // namespace octavo::test
