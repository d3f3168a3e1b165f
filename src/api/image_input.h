#pragma once

#include "graph/graph.h"

namespace octavo::api {

/// Makes the model's one input take 8-bit images with their channels last. The scale, mean and std steps move
/// from the end of its stored preprocessing into the graph.
void take_8_bit_images(Graph& model);

}  // namespace octavo::api
