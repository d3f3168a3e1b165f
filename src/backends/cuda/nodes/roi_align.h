#pragma once

#include "backends/cuda/kernels/common.h"
#include "ir/nodes/roi_align.h"

namespace octavo::cuda {

/// A thread takes one bin of one box, in kChannels channels.
struct RoiAlignArgs {
  static constexpr int kChannels = 4;

  ir::RoiAlignForm form;
  const float *input = nullptr, *corners = nullptr;
  const void* batch_indices = nullptr;
  /// Null unless the form is counted.
  const int64_t* count = nullptr;
  float* output = nullptr;
  const char** complaint_address = nullptr;
  const char *bad_index = nullptr, *too_large = nullptr;

  OCTAVO_HOST_DEVICE int64_t groups() const { return ceil_div(form.channels, kChannels); }
};

KernelEntry<RoiAlignArgs> roi_align_kernel();

}  // namespace octavo::cuda
