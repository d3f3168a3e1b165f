#include "graph/names.h"

namespace octavo {

void NameSource::reserve(const Graph& graph) {
  for (const Port& input : graph.inputs) last_suffix_[input.name];
  for (const auto& [name, tensor] : graph.constants) last_suffix_[name];
  for (const Node& node : graph.nodes) {
    last_suffix_[node.name];
    for (const std::string& output : node.outputs) last_suffix_[output];
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute)) reserve(**subgraph);
    }
  }
}

std::string NameSource::fresh(const std::string& wanted) {
  if (supplier_) return supplier_(wanted);
  std::string name = wanted;
  while (!last_suffix_.try_emplace(name).second) name = wanted + "_" + std::to_string(++last_suffix_[wanted]);
  return name;
}

std::vector<std::string> port_names(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace octavo
