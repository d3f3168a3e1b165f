#pragma once

#include "engine/context.h"
#include "octavo/compare.h"

namespace octavo::comparison {

/// Writes the model's nodes behind a layer as layer.onnx, what they read in a run on `inputs` as inputs.npz,
/// and what the engine made of that as outputs.npz. Returns the three paths.
std::vector<std::string> extract_layer(engine::Context& context, const LayerComparison& layer,
                                       const NamedTensors& inputs, const std::string& folder);

}  // namespace octavo::comparison
