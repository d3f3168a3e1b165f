#pragma once

#include "quantize/placement/placement.h"

namespace octavo::quantization {

/// Finds the placement's byte layers, and adds a site without readers for each tensor that only those need.
void add_byte_layers(Placement& placement, const GraphIndex& index, const compiler::GraphFacts& facts,
                     const HasRange& has_range);

}  // namespace octavo::quantization
