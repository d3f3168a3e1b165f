#pragma once

// OCTAVO_CUDA_AS=NAME has a GPU stand in for an older one. It runs that GPU's PTX, is planned for with that
// GPU's limits, and holds no more blocks on a multiprocessor than that GPU would.

#include <cuda.h>

#include <optional>

#include "backends/cuda/plan/device_spec.h"

namespace octavo::cuda {

/// The GPU that stands in, as it really is.
using Hardware = DeviceSpec;

/// If another GPU is asked for, gives `spec` that one's design and returns what it was before. The
/// multiprocessors, the clock and the bandwidth stay.
std::optional<Hardware> imitate_if_asked(DeviceSpec& spec);

/// The dynamic shared memory to launch `kernel` with, so that `hardware` holds only the blocks that
/// `imitated` would. Fails if that GPU could not launch it.
int hold_occupancy(const DeviceSpec& imitated, const Hardware& hardware, CUfunction kernel, int threads,
                   int shared_bytes);

}  // namespace octavo::cuda
