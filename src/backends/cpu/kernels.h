#pragma once

#include <memory>

#include "backends/cpu/routines.h"
#include "runtime/backend.h"

namespace octavo::cpu {

/// What every kernel is made from, besides its layer.
struct Setting {
  const Routines& routines;
  const ir::Program& program;
  runtime::WeightCache& cache;
};

using KernelPointer = std::unique_ptr<runtime::Kernel>;

KernelPointer make_float_conv(const Setting& setting, const ir::ConvLayer& layer);
KernelPointer make_int8_conv(const Setting& setting, const ir::ConvLayer& layer);
/// Whether products of 16 bits would be faster than make_int8_conv's.
bool suits_widening(const Routines& routines, const ir::Program& program, const ir::ConvLayer& layer);
KernelPointer make_widening_conv(const Setting& setting, const ir::ConvLayer& layer);
/// Whether it would be exact, and may be faster than make_int8_conv's. Then whether it probably is.
bool suits_winograd(const Routines& routines, const ir::Program& program, const ir::ConvLayer& layer);
bool favours_winograd(const Routines& routines, const ir::ConvLayer& layer);
KernelPointer make_winograd_conv(const Setting& setting, const ir::ConvLayer& layer);
KernelPointer make_norm(const Setting& setting, const ir::NormLayer& layer);
KernelPointer make_attention(const Setting& setting, const ir::AttentionLayer& layer);
bool suits_short_attention(const Routines& routines, const ir::Program& program,
                           const ir::AttentionLayer& layer);
KernelPointer make_short_attention(const Setting& setting, const ir::AttentionLayer& layer);
/// For any layer that has an ir::region_form.
KernelPointer make_region(const Setting& setting, const ir::Layer& layer);
KernelPointer make_pool(const Setting& setting, const ir::PoolLayer& layer);
KernelPointer make_resample(const Setting& setting, const ir::ResampleLayer& layer);
KernelPointer make_pointwise(const Setting& setting, const ir::PointwiseLayer& layer);

using NodeKernelMaker = KernelPointer(const Setting& setting, const ir::NodeLayer& layer);

}  // namespace octavo::cpu
