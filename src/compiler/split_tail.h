#pragma once

#include <optional>

#include "graph/graph.h"
#include "ops/infer.h"

namespace octavo::compiler {

/// Whether the shapes of all the node's results are known.
bool has_static_outputs(const Node& node, const ops::TypeMap& types);

bool has_tail(const Graph& graph, const ops::TypeMap& types);

/// Takes from `graph` each node whose shapes depend on the data, and all that follows from one, and returns
/// them as a graph of their own. What they read becomes an output of `graph`.
std::optional<Graph> split_tail(Graph& graph, const ops::TypeMap& types);

/// Whether all that a tail does is to drop the padding of outputs, so that the plan does all the work.
bool only_trims(const Graph& tail);

}  // namespace octavo::compiler
