#pragma once

#include <functional>

#include "graph/graph.h"

namespace octavo {

/// Calls visit(attribute, subgraph) for each of the node's own subgraphs.
void for_each_subgraph(const Node& node, const std::function<void(const std::string&, const Graph&)>& visit);

/// Whether the graph has such a node, in its subgraphs too.
bool any_node_in(const Graph& graph, const std::function<bool(const Node&)>& is_wanted);
/// The same for a node's subgraphs.
bool any_node_in(const Node& owner, const std::function<bool(const Node&)>& is_wanted);

/// Sets the node's captures to what its subgraphs read and do not define.
void update_captures(Node& node);

}  // namespace octavo
