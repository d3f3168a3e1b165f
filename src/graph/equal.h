#pragma once

#include "graph/graph.h"

namespace octavo {

/// Equal to the bit. Shared elements are not read.
bool are_equal(const Tensor& a, const Tensor& b);
bool are_equal(const Node& a, const Node& b);
/// In what they compute, and in their names. Ports are compared by name and type.
bool are_equal(const Graph& a, const Graph& b);

}  // namespace octavo
