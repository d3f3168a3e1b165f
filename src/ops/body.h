#pragma once

#include <functional>
#include <span>

#include "graph/graph.h"

namespace octavo::ops {

/// Runs a subgraph on its inputs and on what it captures. One that is Scoped takes the place of `evaluate`
/// for the bodies of If and Loop that are worth compiling.
using BodyRunner = std::function<NamedTensors(const Graph& body, const NamedTensors& inputs)>;

/// The way to run the bodies of a node that was given these tensors.
BodyRunner body_runner(const Node& node, std::span<const Tensor> inputs);

}  // namespace octavo::ops
