#pragma once

#include <vector>

#include "graph/graph.h"

namespace octavo::compiler {

/// Finds in a tail what follows a node that is sized by parameters, such as a Resize by an input's ratio, up
/// to the next data-dependent shape. Such sizes seldom change, so all of it is worth a plan. Returns the
/// stretches that hold a product as graphs, and leaves for each one node with the same inputs and outputs.
std::vector<Graph> outline_sized_stretches(Graph& tail);

}  // namespace octavo::compiler
