#include "graph/index.h"

namespace octavo {

GraphIndex::GraphIndex(const Graph& graph) : graph_(&graph) {
  for (const Node& node : graph.nodes) {
    node.for_each_read([&](const std::string& tensor) {
      auto& consumers = uses_[tensor].consumers;
      if (consumers.empty() || consumers.back() != &node) consumers.push_back(&node);
    });
    for (const std::string& output : node.outputs) {
      if (!output.empty()) uses_[output].producer = &node;
    }
  }
  for (const Port& output : graph.outputs) uses_[output.name].is_output = true;
}

const Node* GraphIndex::producer(std::string_view tensor, std::string_view op) const {
  const Node* node = producer(tensor);
  return node && node->op == op ? node : nullptr;
}

const Node* GraphIndex::sole_consumer(std::string_view tensor) const {
  const Uses& found = uses(tensor);
  return found.consumers.size() == 1 && !found.is_output ? found.consumers[0] : nullptr;
}

const GraphIndex::Uses& GraphIndex::uses(std::string_view tensor) const {
  static const Uses unused;
  const auto found = uses_.find(tensor);
  return found == uses_.end() ? unused : found->second;
}

}  // namespace octavo
