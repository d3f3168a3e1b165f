#pragma once

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/patch/image_conv.h"

namespace octavo::cuda {

/// Has a block fill `patch`, one word a pixel, from the rectangle of the picture that the convolution's
/// outputs from `corner` on read. The whole of it is on its way at once, or nearly.
template <ImagePatchForm kForm, int kHeight, int kWidth>
OCTAVO_DEVICE void load_image_patch(const ImageConvArgs& args, Pixel corner, uint32_t* patch) {
  constexpr int kThreads = ImageConvForm::kThreads, kVector = kForm.vector, kChannels = kForm.channels;
  constexpr int kItems = kHeight * kWidth / kVector, kElementBytes = kForm.is_float ? 4 : 1;
  constexpr int kInFlight = std::min(ceil_div(kItems, kThreads), kVector > 1 ? kForm.vectors_in_flight : 9);
  const ImageInput& input = args.input;
  const auto quantize_pixel = [&](const uint32_t(&elements)[kChannels][kVector], int pixel) {
    float values[4]{};
#pragma unroll
    for (int c = 0; c < kChannels; ++c) values[c] = input.scaled(__uint_as_float(elements[c][pixel]), c);
    if constexpr (kForm.has_zero_point) add_zero_point(values, input.zero_point);
    return pack_bytes < kForm.is_signed != 0 > (values[0], values[1], values[2], values[3]);
  };
  const auto* image =
      static_cast<const uint8_t*>(input.data) + corner.image * input.image_stride * kElementBytes;
  const int top = args.height.origin(corner.y), left = args.width.origin(corner.x) - kForm.margin;
#pragma unroll 1
  for (uint32_t first = threadIdx.x; first < kItems; first += kInFlight * kThreads) {
    uint32_t elements[kInFlight][kChannels][kVector];
    bool is_inside[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t item = first + i * kThreads;
      const int y = top + item / (kWidth / kVector), x = left + item % (kWidth / kVector) * kVector;
      is_inside[i] = item < kItems && args.height.contains(y) && args.width.contains(x);
      const int64_t at = is_inside[i] ? (y * args.width.input + x) * input.pixel_stride : 0;
#pragma unroll
      for (int c = 0; c < (kForm.is_float ? kChannels : 1); ++c)
        load_words<4 * kVector>(image + (at + c * input.channel_stride) * kElementBytes, elements[i][c]);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      uint32_t words[kVector];
#pragma unroll
      for (int p = 0; p < kVector; ++p) {
        const uint32_t word = kForm.is_float ? quantize_pixel(elements[i], p) : elements[i][0][p];
        words[p] = is_inside[i] ? word : 0;
      }
      if (first + i * kThreads < kItems)
        store_words<4 * kVector>(reinterpret_cast<uint8_t*>(patch + (first + i * kThreads) * kVector), words);
    }
  }
}

}  // namespace octavo::cuda
