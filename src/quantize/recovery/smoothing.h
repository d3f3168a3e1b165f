#pragma once

#include <span>
#include <vector>

#include "quantize/placement/placement.h"

namespace octavo::quantization {

/// Per-channel factors that even out a tensor's channels, at the cost of unevenness in the weights that read
/// it (which take the inverse). `extent` is each channel's range, and `strength` is from 0 to 1.
std::vector<float> smoothing_factors(std::span<const float> extent, std::span<const Product* const> readers,
                                     float strength);

/// The strength that smoothing_factors uses. A depthwise filter has a scale of its own, which absorbs any
/// factor for nothing, so where there are no other readers it is 1.
float strength_for(std::span<const Product* const> readers, float strength);

/// The least size to credit a channel with. One that was all but silent on the samples may not be on others.
float floor_of(std::vector<float> sizes);

}  // namespace octavo::quantization
