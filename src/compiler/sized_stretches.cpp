#include "compiler/sized_stretches.h"

#include <algorithm>
#include <map>

#include "compiler/split_tail.h"
#include "compiler/stand_ins.h"
#include "graph/index.h"
#include "graph/names.h"
#include "graph/order.h"
#include "ops/registry.h"

namespace octavo::compiler {
namespace {

// For each node, the most sources on any path to it. That is 0 for a source itself, for the DQ of a weight,
// and for all that follows a count.
std::vector<int> stretch_numbers(const Graph& tail) {
  constexpr int kAfterCount = 1 << 30;
  const StandIns stand_ins(tail);
  NameMap<int> depths;
  std::vector<int> numbers;
  for (const Node& node : tail.nodes) {
    const bool is_source = std::ranges::count(stand_ins.sources, &node) > 0;
    int depth = 0;
    node.for_each_read([&](const std::string& tensor) { depth = std::max(depth, depths[tensor]); });
    if (!has_static_outputs(node, stand_ins.types) || (is_source && !is_sized_by_parameters(node)))
      depth = kAfterCount;
    numbers.push_back(is_source || depth >= kAfterCount ? 0 : depth);
    for (const std::string& output : node.outputs) depths[output] = depth + is_source;
  }
  return numbers;
}

Graph stretch_of(const Graph& tail, const GraphIndex& index, const std::vector<int>& numbers, int number) {
  const auto is_inside = [&](const Node* node) { return node && numbers[index.position(*node)] == number; };
  const auto is_fixed = [&](const std::string& tensor) { return tensor.empty() || tail.constant(tensor); };
  const auto gives_weights = [&](const Node* node) {
    return node && node->op == "DequantizeLinear" && std::ranges::all_of(node->inputs, is_fixed);
  };
  Graph stretch{.constants = tail.constants, .opset = tail.opset};
  for (const Node& node : tail.nodes) {
    if (is_inside(&node) || gives_weights(&node)) stretch.nodes.push_back(node);
    if (!is_inside(&node)) continue;
    node.for_each_read([&](const std::string& tensor) {
      const Node* producer = index.producer(tensor);
      if (!is_fixed(tensor) && !is_inside(producer) && !gives_weights(producer) &&
          std::ranges::count(stretch.inputs, tensor, &Port::name) == 0)
        stretch.inputs.push_back({tensor});
    });
    for (const std::string& output : node.outputs) {
      if (index.is_output(output) || !std::ranges::all_of(index.consumers(output), is_inside))
        stretch.outputs.push_back({output});
    }
  }
  remove_unused(stretch);
  return stretch;
}

}  // namespace

std::vector<Graph> outline_sized_stretches(Graph& tail) {
  const std::vector<int> numbers = stretch_numbers(tail);
  const GraphIndex index(tail);
  std::map<int, Graph> found;
  for (const Node& node : tail.nodes) {
    const int number = numbers[index.position(node)];
    if (number > 0 && ops::operator_of(node).role == ops::Role::Product && !found.contains(number))
      found[number] = stretch_of(tail, index, numbers, number);
  }
  std::vector<Node> nodes;
  std::ranges::copy_if(tail.nodes, std::back_inserter(nodes),
                       [&](const Node& node) { return !found.contains(numbers[index.position(node)]); });
  std::vector<Graph> stretches;
  for (auto& [number, stretch] : found) {
    nodes.push_back(
        {stretch.nodes.back().name, "Stretch", port_names(stretch.inputs), port_names(stretch.outputs)});
    stretches.push_back(std::move(stretch));
  }
  tail.nodes = std::move(nodes);
  sort_nodes(tail);
  remove_unused(tail);
  return stretches;
}

}  // namespace octavo::compiler
