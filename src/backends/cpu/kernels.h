#pragma once

#include <memory>

#include "backends/cpu/routines.h"
#include "runtime/backend.h"

namespace octavo::cpu {

/// What every kernel is made from, besides its layer.
struct Setting {
  const Routines& routines;
  const runtime::Program& program;
  runtime::WeightCache& cache;
};

using KernelPointer = std::unique_ptr<runtime::Kernel>;

KernelPointer make_float_conv(const Setting& setting, const runtime::ConvLayer& layer);
KernelPointer make_int8_conv(const Setting& setting, const runtime::ConvLayer& layer);
/// Whether it would be exact, and faster than make_int8_conv's.
bool suits_winograd(const Routines& routines, const runtime::Program& program,
                    const runtime::ConvLayer& layer);
KernelPointer make_winograd_conv(const Setting& setting, const runtime::ConvLayer& layer);
KernelPointer make_norm(const Setting& setting, const runtime::NormLayer& layer);
KernelPointer make_attention(const Setting& setting, const runtime::AttentionLayer& layer);
bool suits_short_attention(const Routines& routines, const runtime::Program& program,
                           const runtime::AttentionLayer& layer);
KernelPointer make_short_attention(const Setting& setting, const runtime::AttentionLayer& layer);
KernelPointer make_copy(const Setting& setting, const runtime::CopyLayer& layer);
KernelPointer make_pool(const Setting& setting, const runtime::PoolLayer& layer);
KernelPointer make_resample(const Setting& setting, const runtime::ResampleLayer& layer);
KernelPointer make_pointwise(const Setting& setting, const runtime::PointwiseLayer& layer);

using NodeKernelMaker = KernelPointer(const Setting& setting, const runtime::NodeLayer& layer);
/// Null for a node that has no kernel here.
NodeKernelMaker* node_kernel_maker(const runtime::Program& program, const runtime::NodeLayer& layer);

}  // namespace octavo::cpu
