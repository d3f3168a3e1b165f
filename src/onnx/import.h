#pragma once

#include <string>

#include "base/file.h"
#include "graph/graph.h"

namespace octavo::onnx {

/// Reads and checks an ONNX file, and any external data inside its folder. An opset below 13 is upgraded to
/// 13. Errors name the path.
Graph load_model(const std::string& path);

/// The same from memory, where there can be no external data. The graph does not refer to `bytes`.
Graph parse_model(Bytes bytes);

}  // namespace octavo::onnx
