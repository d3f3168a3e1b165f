#pragma once

#include <span>

namespace octavo::quantization {

/// The scale of least squared error for one output channel's weights, which may clip the largest of them.
float clipped_scale(std::span<const float> weights, float largest_magnitude);

}  // namespace octavo::quantization
