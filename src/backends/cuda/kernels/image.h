#pragma once

#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

/// An image of at most four channels: 8-bit, or float and quantized as it is read.
struct ImageInput {
  const void* data = nullptr;
  bool is_float = false;
  /// Of the 8-bit form.
  bool is_signed = false;
  int channels = 0;
  /// In elements.
  int64_t image_stride = 0;
  int channel_stride = 0, pixel_stride = 0;
  /// stored = round((element * multiplier + bias) * scale + offset) + zero_point
  float multiplier[4] = {}, bias[4] = {}, scale[4] = {}, offset[4] = {};
  int zero_point = 0;

  OCTAVO_HOST_DEVICE float scaled(float element, int channel) const {
    return fmaf(fmaf(element, multiplier[channel], bias[channel]), scale[channel], offset[channel]);
  }
};

}  // namespace octavo::cuda
