#include "graph/subgraphs.h"

#include <algorithm>
#include <set>
#include <unordered_set>

namespace octavo {

void for_each_subgraph(const Node& node, const std::function<void(const std::string&, const Graph&)>& visit) {
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute)) visit(name, **subgraph);
  }
}

bool any_node_in(const Graph& graph, const std::function<bool(const Node&)>& is_wanted) {
  return std::ranges::any_of(
      graph.nodes, [&](const Node& node) { return is_wanted(node) || any_node_in(node, is_wanted); });
}

bool any_node_in(const Node& owner, const std::function<bool(const Node&)>& is_wanted) {
  bool found = false;
  for_each_subgraph(owner, [&](const std::string&, const Graph& subgraph) {
    found = found || any_node_in(subgraph, is_wanted);
  });
  return found;
}

void update_captures(Node& node) {
  std::set<std::string> captures;
  for_each_subgraph(node, [&](const std::string&, const Graph& subgraph) {
    std::unordered_set<std::string_view> own;
    for (const Port& input : subgraph.inputs) own.insert(input.name);
    for (const Node& inner : subgraph.nodes) own.insert(inner.outputs.begin(), inner.outputs.end());
    const auto read = [&](const std::string& name) {
      if (!own.contains(name) && !subgraph.constant(name)) captures.insert(name);
    };
    for (const Node& inner : subgraph.nodes) inner.for_each_read(read);
    for (const Port& output : subgraph.outputs) read(output.name);
  });
  node.captures.assign(captures.begin(), captures.end());
}

}  // namespace octavo
