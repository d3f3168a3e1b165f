#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace octavo {

/// A change to a graph, described without making it.
struct Patch {
  std::vector<const Node*> removed;
  /// They take the place of the last removed node, and inherit the removed nodes' names as origins.
  std::vector<Node> added;
  std::map<std::string, Tensor> constants;
  /// Readers of the key, an output of a removed node, read the value instead.
  std::map<std::string, std::string> redirects;
};

/// Applies patches that were made against `graph` and remove different nodes, then drops what is unused.
/// Outputs of the graph keep their names. Time is linear in the graph, however many patches there are.
void apply_patches(Graph& graph, std::vector<Patch> patches);

}  // namespace octavo
