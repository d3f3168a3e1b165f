#pragma once

#include "graph/index.h"
#include "ops/infer.h"

// Which kernels ONNX Runtime's CPU provider would run for a Q/DQ model.

namespace octavo::inspection {

/// Whether it has a kernel from bytes to bytes for the node, other than a product's.
bool has_byte_kernel(const Node& node);

/// The Q that the node's kernel could end with, or null. A Q moves in front of a MaxPool, and stands in for a
/// ReLU if its least value is 0.
const Node* fusable_quantize(const Node& node, const GraphIndex& index);

/// A rough time on one thread. Nodes whose shapes are not static are left out.
double estimate_onnxruntime_ms(const Graph& model, const ops::TypeMap& types);

}  // namespace octavo::inspection
