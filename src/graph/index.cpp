#include "graph/index.h"

#include <ranges>
#include <utility>

namespace octavo {

GraphIndex::GraphIndex(const Graph& graph) : graph_(&graph) {
  std::vector<std::pair<Uses*, const Node*>> reads;
  for (const Node& node : graph.nodes) {
    node.for_each_read([&](const std::string& tensor) {
      Uses& uses = uses_[tensor];
      if (std::exchange(uses.last_consumer, &node) == &node) return;
      ++uses.consumer_count;
      reads.emplace_back(&uses, &node);
    });
    for (const std::string& output : node.outputs) {
      if (!output.empty()) uses_[output].producer = &node;
    }
  }
  for (const Port& output : graph.outputs) uses_[output.name].is_output = true;

  // From the back, so that first_consumer can count down from the end of a tensor's stretch.
  consumers_.resize(reads.size());
  auto unclaimed = static_cast<uint32_t>(reads.size());
  for (const auto& [uses, reader] : std::views::reverse(reads)) {
    if (reader == uses->last_consumer)
      uses->first_consumer = std::exchange(unclaimed, unclaimed - uses->consumer_count);
    consumers_[--uses->first_consumer] = reader;
  }
}

std::span<const Node* const> GraphIndex::consumers(std::string_view tensor) const {
  const Uses& found = uses(tensor);
  return std::span(consumers_).subspan(found.first_consumer, found.consumer_count);
}

const Node* GraphIndex::producer(std::string_view tensor, std::string_view op) const {
  const Node* node = producer(tensor);
  return node && node->op == op ? node : nullptr;
}

const Node* GraphIndex::sole_consumer(std::string_view tensor) const {
  const Uses& found = uses(tensor);
  return found.consumer_count == 1 && !found.is_output ? found.last_consumer : nullptr;
}

const GraphIndex::Uses& GraphIndex::uses(std::string_view tensor) const {
  static const Uses unused;
  const auto found = uses_.find(tensor);
  return found == uses_.end() ? unused : found->second;
}

}  // namespace octavo
