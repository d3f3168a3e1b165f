#pragma once

#include <span>
#include <vector>

#include "calibrate/statistics.h"

namespace octavo::quantization {

/// How far each channel can be expected to reach from its `base`. It needs the channels' histograms.
std::vector<float> channel_extents(const calibrate::TensorStatistics& statistics,
                                   std::span<const float> base);

}  // namespace octavo::quantization
