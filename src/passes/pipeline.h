#pragma once

#include <span>
#include <string>

#include "graph/graph.h"
#include "ops/operator.h"
#include "passes/near_miss.h"

namespace octavo::passes {

/// The portable passes: they keep dynamic dimensions and Q/DQ, and leave plain ONNX.
NearMisses simplify(Graph& graph);

/// Fixes the inputs' shapes and folds shape arithmetic away, so that only data-dependent shapes stay dynamic.
/// An input that is not named must have a static shape. Weights are shared, not copied.
void specialise(Graph& graph, const NamedShapes& inputs);

/// No device holds such a tensor beside the others, and planning for one could itself exhaust the memory.
bool is_too_large(const ops::TensorType& tensor);

/// Makes FP16 and FP64 tensors FP32. Inputs and outputs keep their types, behind Casts.
void widen_to_fp32(Graph& graph);

/// Makes these tensors the outputs, and drops the nodes and inputs that they do not need.
void cut_outputs(Graph& graph, std::span<const std::string> tensors);

}  // namespace octavo::passes
