#pragma once

#include "graph/graph.h"
#include "octavo/inspect.h"
#include "onnx/outline.h"

namespace octavo::inspection {

/// What differs between releases of TensorRT.
struct TensorRtRelease {
  /// The newest opset that it reads, or 0 for any.
  int64_t newest_opset = 0;
  /// Whether later releases are meant too, so that a newer opset is only worth a note.
  bool or_later = false;
  bool needs_float_weights = false;
};

/// What TensorRT would reject in a file, and then what it would accept but not fuse. `model` is as imported,
/// or null if the outline shows that it cannot be.
std::vector<Finding> lint_for_tensorrt(const onnx::FileOutline& outline, const Graph* model,
                                       const TensorRtRelease& release);

}  // namespace octavo::inspection
