#pragma once

#include <string>

#include "graph/graph.h"

namespace octavo::onnx {

/// The bytes of a self-contained ONNX file, at the lowest IR version that its opset allows. Equal graphs give
/// equal bytes.
std::string serialize_model(const Graph& graph);

}  // namespace octavo::onnx
