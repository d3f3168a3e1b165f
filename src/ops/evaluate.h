#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace octavo::ops {

/// Checks the node, allocates its outputs and runs its kernel. There is one tensor for each input, absent
/// where that is left out, and then one for each capture.
std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs);

/// Runs the graph as ONNX defines it, node by node. For a subgraph, `inputs` holds what it captures.
NamedTensors evaluate(const Graph& graph, const NamedTensors& inputs);

/// The same, with another way to run each node.
using NodeRunner = std::function<std::vector<Tensor>(const Node&, std::span<const Tensor>)>;
NamedTensors evaluate(const Graph& graph, const NamedTensors& inputs, const NodeRunner& run_node);

}  // namespace octavo::ops
