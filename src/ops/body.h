#pragma once

#include <functional>
#include <span>

#include "graph/graph.h"

namespace octavo::ops {

/// Runs a subgraph on its inputs and on what it captures. One that is Scoped takes the place of `evaluate`
/// for the bodies of If and Loop that are worth compiling.
using BodyRunner = std::function<NamedTensors(const Graph& body, const NamedTensors& inputs)>;

/// While one that has a runner is Scoped, that runs every body, however small.
struct BodyTap {
  BodyRunner run;
};

/// Such a body is always worth compiling, since the plain kernels do not multiply in INT8.
bool has_quantized_body(const Node& node);

/// The way to run the bodies of a node that was given these tensors.
BodyRunner body_runner(const Node& node, std::span<const Tensor> inputs);

}  // namespace octavo::ops
