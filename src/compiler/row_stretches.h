#pragma once

#include <vector>

#include "graph/graph.h"

namespace octavo::compiler {

/// Finds in a tail each stretch of nodes that follows from one tensor, holds a product with constant weights,
/// and treats each index of the first axis alone. Returns them as graphs, and leaves for each one node with
/// the same input and outputs.
std::vector<Graph> outline_row_stretches(Graph& tail);

}  // namespace octavo::compiler
