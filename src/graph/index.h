#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/name_map.h"
#include "graph/graph.h"

namespace octavo {

/// Who writes and who reads each tensor. It points into the graph, and is stale once that changes.
class GraphIndex {
 public:
  explicit GraphIndex(const Graph& graph);

  const Graph& graph() const { return *graph_; }
  size_t position(const Node& node) const { return static_cast<size_t>(&node - graph_->nodes.data()); }

  /// Null for an input or a constant.
  const Node* producer(std::string_view tensor) const { return uses(tensor).producer; }
  /// The producer, if it is an `op`.
  const Node* producer(std::string_view tensor, std::string_view op) const;
  /// In graph order, each once.
  std::span<const Node* const> consumers(std::string_view tensor) const;
  /// The one node that reads the tensor; null if there are more or none, or if it is an output of the graph.
  const Node* sole_consumer(std::string_view tensor) const;
  bool is_output(std::string_view tensor) const { return uses(tensor).is_output; }

 private:
  struct Uses {
    const Node* producer = nullptr;
    const Node* last_consumer = nullptr;
    uint32_t first_consumer = 0, consumer_count = 0;
    bool is_output = false;
  };
  const Uses& uses(std::string_view tensor) const;

  const Graph* graph_;
  NameMap<Uses, std::string_view> uses_;
  /// Each tensor's, side by side.
  std::vector<const Node*> consumers_;
};

}  // namespace octavo
