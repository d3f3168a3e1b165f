#pragma once

#include "compiler/padding/extent.h"
#include "graph/graph.h"
#include "octavo/shape_range.h"

namespace octavo::engine {

/// The shapes of a range, unless there are more than `most`. An axis goes in steps of the least power of two
/// that the model takes, as a detector takes multiples of its stride. The model may still refuse some of
/// them.
std::optional<std::vector<NamedShapes>> shape_grid(const Graph& graph,
                                                   const compiler::padding::SymbolicInputs& inputs,
                                                   size_t most);

}  // namespace octavo::engine
