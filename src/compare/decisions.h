#pragma once

// A decision is an index or a flag that a model makes of rounded numbers, as when it picks boxes. Two models
// that decide differently have later tensors that cannot be compared. So the INT8 one is given the float
// one's decisions, and the tensors that those were made of are compared as well.

#include <span>

#include "graph/graph.h"

namespace octavo::comparison {

/// The model, with further inputs in place of its own decisions.
Graph taking_decisions(Graph model, std::span<const Port> decisions);

}  // namespace octavo::comparison
