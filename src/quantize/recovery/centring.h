#pragma once

#include <vector>

#include "calibrate/statistics.h"

namespace octavo::quantization {

/// For each channel, the value to move to zero so that the channels line up: the least one where values rise
/// from a floor, as after most activations, and the mean where they spread both ways.
/// A `padded` tensor must still hold its border of zeros, so a channel that lies all to one side of zero
/// stays put.
std::vector<float> channel_bases(const calibrate::TensorStatistics& statistics, bool padded);

}  // namespace octavo::quantization
