#pragma once

#include <string>

#include "graph/graph.h"

namespace octavo {

/// One line a node, such as "y = Conv(x, w<float32 8x3x3x3>)", for logs and tests.
std::string to_text(const Graph& graph);

}  // namespace octavo
