#pragma once

#include <functional>
#include <string>

#include "base/name_map.h"
#include "graph/graph.h"

namespace octavo {

/// Hands out names that no tensor or node of a graph has, subgraphs included.
class NameSource {
 public:
  explicit NameSource(const Graph& graph) { reserve(graph); }
  /// One that passes each request on.
  using Supplier = std::function<std::string(const std::string& wanted)>;
  explicit NameSource(Supplier supplier) : supplier_(std::move(supplier)) {}

  /// `wanted` if it is free, and otherwise `wanted` with a number after it.
  std::string fresh(const std::string& wanted);

 private:
  void reserve(const Graph& graph);

  Supplier supplier_;
  NameMap<int> last_suffix_;
};

std::vector<std::string> port_names(const std::vector<Port>& ports);

}  // namespace octavo
