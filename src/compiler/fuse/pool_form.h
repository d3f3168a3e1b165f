#pragma once

#include <optional>

#include "compiler/graph_facts.h"
#include "ir/layer.h"

namespace octavo::compiler {

/// The kind and windows of a pool, or of a reduction over just the spatial axes. Nothing for any other node.
std::optional<ir::PoolLayer> pool_form(const Node& node, const GraphFacts& facts);

}  // namespace octavo::compiler
