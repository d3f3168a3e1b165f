#include <algorithm>

#include "graph/qdq.h"
#include "passes/portable/rename.h"
#include "passes/portable/rewrites.h"

namespace octavo::passes {

Outcome enclose_constants(const Node& node, Sweep& sweep) {
  if (node.captures.empty()) return NoMatch{};
  const Graph& graph = sweep.index.graph();
  const auto is_fixed = [&](const std::string& tensor) { return tensor.empty() || graph.constant(tensor); };
  Graph moved;
  Node enclosing = node;
  std::erase_if(enclosing.captures, [&](const std::string& tensor) {
    const Node* dequantize = sweep.index.producer(tensor, kDequantize);
    const auto sources = dequantize ? std::span(dequantize->inputs) : std::span(&tensor, 1);
    if (!std::ranges::all_of(sources, is_fixed)) return false;
    if (dequantize) moved.nodes.push_back(*dequantize);
    for (const std::string& source : sources) {
      if (!source.empty()) moved.constants.emplace(source, *sweep.value(source));
    }
    return true;
  });
  if (moved.constants.empty()) return NoMatch{};

  // A body may have tensors of its own with the names of what a DQ reads.
  for (Node& dequantize : moved.nodes) {
    for (std::string& input : dequantize.inputs) {
      if (!input.empty())
        input = moved.constants.emplace(sweep.names.fresh(input), moved.constants.at(input)).first->first;
    }
  }
  std::erase_if(moved.constants, [&](const auto& entry) {
    return graph.constant(entry.first) && std::ranges::count(node.captures, entry.first) == 0;
  });
  edit_subgraphs(enclosing, [&](Graph& body) {
    const GraphIndex own(body);
    const auto is_own = [&](const std::string& tensor) {
      return own.producer(tensor) || body.constant(tensor) ||
             std::ranges::count(body.inputs, tensor, &Port::name) > 0;
    };
    std::vector<Node> nodes;
    std::ranges::copy_if(moved.nodes, std::back_inserter(nodes),
                         [&](const Node& dequantize) { return !is_own(dequantize.outputs[0]); });
    for (const auto& constant : moved.constants) {
      if (!is_own(constant.first)) body.constants.insert(constant);
    }
    body.nodes.insert(body.nodes.begin(), nodes.begin(), nodes.end());
  });
  return Patch{.removed = {&node}, .added = {std::move(enclosing)}};
}

}  // namespace octavo::passes
