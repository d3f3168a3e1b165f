#pragma once

#include "quantize/placement/placer.h"

namespace octavo::quantization {

/// Adds the layers of `placement.bodies` to those of the model, with their positions in the graph that
/// side_by_side gives.
void add_body_layers(Placement& placement, const Graph& model, const SizedGraph& sized,
                     const NamedShapes& shapes, int64_t batch, const Target& target,
                     const HasRange& has_range);

}  // namespace octavo::quantization
