#include "compiler/split_tail.h"

#include <algorithm>
#include <unordered_set>

#include "graph/order.h"
#include "graph/qdq.h"
#include "ops/bounded/operators.h"
#include "tensor/shape.h"

namespace octavo::compiler {

bool has_static_outputs(const Node& node, const ops::TypeMap& types) {
  return std::ranges::all_of(node.outputs, [&](const std::string& output) {
    const auto found = types.find(output);
    return output.empty() || (found != types.end() && is_static(found->second.shape));
  });
}

bool has_tail(const Graph& graph, const ops::TypeMap& types) {
  return !std::ranges::all_of(graph.nodes, [&](const Node& node) { return has_static_outputs(node, types); });
}

std::optional<Graph> split_tail(Graph& graph, const ops::TypeMap& types) {
  if (!has_tail(graph, types)) return std::nullopt;

  Graph tail{.constants = graph.constants, .opset = graph.opset};
  std::unordered_set<std::string> late, passed;
  // Both parts get each DQ of constants, so that weights stay weights wherever they are read.
  std::unordered_set<std::string> weights;
  const auto is_fixed = [&](const std::string& tensor) { return tensor.empty() || graph.constant(tensor); };
  std::vector<Node> head;
  for (Node& node : graph.nodes) {
    bool is_late = !has_static_outputs(node, types);
    node.for_each_read([&](const std::string& tensor) { is_late = is_late || late.contains(tensor); });
    if (node.op == kDequantize && std::ranges::all_of(node.inputs, is_fixed)) {
      weights.insert(node.outputs[0]);
      tail.nodes.push_back(node);
    }
    if (!is_late) {
      head.push_back(std::move(node));
      continue;
    }
    node.for_each_read([&](const std::string& tensor) {
      if (late.contains(tensor) || is_fixed(tensor) || weights.contains(tensor) ||
          !passed.insert(tensor).second)
        return;
      tail.inputs.push_back({tensor, types.at(tensor).type, types.at(tensor).shape});
    });
    late.insert(node.outputs.begin(), node.outputs.end());
    tail.nodes.push_back(std::move(node));
  }

  std::vector<Port> early = tail.inputs;
  for (Port& output : graph.outputs) {
    if (!passed.contains(output.name))
      (late.contains(output.name) ? tail.outputs : early).push_back(std::move(output));
  }
  graph.nodes = std::move(head);
  graph.outputs = std::move(early);
  remove_unused(graph);
  remove_unused(tail);
  return tail;
}

bool only_trims(const Graph& tail) {
  return std::ranges::all_of(tail.nodes, [](const Node& node) { return node.op == ops::kTrim; });
}

}  // namespace octavo::compiler
