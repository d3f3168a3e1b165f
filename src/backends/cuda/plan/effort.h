#pragma once

#include "backends/cuda/plan/device_spec.h"
#include "ir/layer.h"

// The efforts that several families of kernels share. They only price tactics, and never order them.

namespace octavo::cuda {

/// For `tiles` equal pieces of work, each of which keeps a multiprocessor busy for `cycles`. The last wave
/// takes as long as a full one.
runtime::Effort effort_of_tiles(const DeviceSpec& device, int64_t tiles, double cycles);

/// For a convolution outside the tensor cores, of which a lane does `macs_per_cycle`.
runtime::Effort effort_on_lanes(const DeviceSpec& device, const ir::ConvGeometry& geometry,
                                double macs_per_cycle);

/// The milliseconds of arithmetic for a library's FP16 convolution, if its channels keep it from the usual
/// rate.
std::optional<double> unaligned_library_ms(const DeviceSpec& device, const ir::ConvGeometry& geometry);

/// For attention in tiles of that many queries and keys, at `macs_per_cycle` for a multiprocessor.
runtime::Effort effort_of_attention(const DeviceSpec& device, const ir::AttentionLayer& layer, int64_t tile,
                                    double macs_per_cycle);

/// The share of the tensor cores' rate that `mma.sync` can reach: all of it up to Ampere's, and little more
/// on the designs that need instructions of their own.
double mma_sync_share(const DeviceSpec& device);

}  // namespace octavo::cuda
