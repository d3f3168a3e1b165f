#pragma once

#include "graph/graph.h"

namespace octavo {

/// Puts the nodes in an order in which they can run, moving none that need not move. Refuses a cycle.
void sort_nodes(Graph& graph);

/// Drops the nodes and constants that no output depends on.
void remove_unused(Graph& graph);

}  // namespace octavo
