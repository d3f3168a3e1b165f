#pragma once

#include <span>
#include <vector>

#include "calibrate/tensor_sample.h"

namespace octavo::quantization {

/// For each channel, the value to move to zero so that the channels line up: the least one where values rise
/// from a floor, as after most activations, and the mean where they spread both ways.
/// A `padded` tensor must still hold its border of zeros, so a channel that lies all to one side of zero
/// stays put.
std::vector<float> channel_bases(const calibrate::TensorStatistics& statistics, bool padded);

/// For each channel of x * factor, the fraction of a step above zero at which a level of the grid should lie.
/// It is 0, which keeps a `padded` border and the values that a gate has shut exact, unless the sample's
/// values clearly crowd elsewhere, as they do at the bottom of a SiLU.
std::vector<float> grid_phases(const calibrate::TensorSample& sample, std::span<const float> factor,
                               float step, bool padded);

}  // namespace octavo::quantization
