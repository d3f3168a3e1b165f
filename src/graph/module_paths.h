#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace octavo {

/// By a node's name, the path of the PyTorch module that it came from, such as "layer1.0.conv1".
using ModulePaths = std::map<std::string, std::string>;

/// They are kept in the model's metadata, and so pass into its INT8 file and its engine.
void store_module_paths(Graph& model, const ModulePaths& paths);
/// They only help a reader, so a damaged record counts as none.
ModulePaths stored_module_paths(const Graph& model);

}  // namespace octavo
