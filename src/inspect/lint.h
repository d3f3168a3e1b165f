#pragma once

#include "graph/graph.h"
#include "octavo/inspect.h"
#include "onnx/outline.h"

namespace octavo::inspection {

/// What differs between releases of TensorRT.
struct TensorRtRelease {
  /// The newest opset that all the releases meant read, and that any does; 0 for no limit.
  int64_t newest_opset = 0, last_opset = 0;
  /// Before 10, which also needs every zero point written.
  bool needs_float_weights = false;
  /// From 11.
  bool is_strongly_typed = false;
};

/// What TensorRT would reject in a file, and then what it would accept but not fuse. `model` is as imported,
/// or null if the outline shows that it cannot be.
std::vector<Finding> lint_for_tensorrt(const onnx::FileOutline& outline, const Graph* model,
                                       const TensorRtRelease& release);

/// What ONNX Runtime's CPU provider would run in float, or inexactly. It rejects nothing.
std::vector<Finding> lint_for_onnxruntime(const Graph& model);

}  // namespace octavo::inspection
