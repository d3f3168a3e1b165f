#pragma once

#include "engine/engine_file.h"

namespace octavo::api {

/// Makes the model's one input take 8-bit images with their channels last. The scale, mean and std steps move
/// from the end of its stored preprocessing into the graph.
void take_8_bit_images(Graph& model);

/// Refuses shapes that do not have their channels last, for a model that now takes 8-bit images.
void check_image_shapes(const Graph& model, const ShapeRange& given);

/// If only one of the two was built to take 8-bit images, gives the other the same input stage.
void match_image_inputs(engine::ModelFile& first, engine::ModelFile& second);

/// A model and its reference, which take the same inputs. The second is null if its path is empty.
std::pair<std::shared_ptr<engine::Engine>, std::shared_ptr<engine::Engine>> open_with_reference(
    const std::string& model, const std::string& reference, const std::shared_ptr<engine::Device>& device);

}  // namespace octavo::api
