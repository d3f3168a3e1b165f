#pragma once

#include <string_view>

#include "backends/program_maker.h"

namespace octavo::bench {

/// Adds the fused INT8 layers of a network, with random weights. Returns false for an unknown name.
bool add_network(std::string_view name, int64_t batch, test::ProgramMaker& maker);

inline constexpr std::string_view kNetworkNames =
    "resnet50, mobilenetv2, convnext-blocks, vgg16, large-layers, vit-products";

}  // namespace octavo::bench
