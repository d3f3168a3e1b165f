#pragma once

#include "backends/cuda/device.h"
#include "runtime/rated_device.h"

namespace octavo::cuda {

/// From the GPU's highest clocks, which it may not hold under load.
runtime::PeakRates rated_peaks(const Device& device);

}  // namespace octavo::cuda
