#pragma once

#include "graph/graph.h"
#include "ops/infer.h"

namespace octavo::compiler {

/// A graph's types, with a plausible size wherever one depends on the data. They tell the layers of a tail
/// apart and weigh them, and never size memory.
struct StandIns {
  /// The graph's inputs must have static shapes.
  explicit StandIns(const Graph& graph);

  /// All static. What the stand-ins do not fit, or what has no known rank, is left out.
  ops::TypeMap types;
  /// The nodes whose results took a stand-in, in the graph's order.
  std::vector<const Node*> sources;
};

/// Of a source: whether its sizes follow from parameters, as a Resize's do from its ratio, and not from the
/// values of its first input, as a count of detections does.
bool is_sized_by_parameters(const Node& source);

}  // namespace octavo::compiler
