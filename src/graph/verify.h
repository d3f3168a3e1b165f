#pragma once

#include <span>
#include <string>

#include "graph/graph.h"

namespace octavo {

/// Checks the graph's structure: each tensor has one source, and exists before it is read. A subgraph may
/// also read `outer` tensors. What depends on an operator's meaning is checked by ops::infer_types.
void verify(const Graph& graph, std::span<const std::string> outer = {});

}  // namespace octavo
