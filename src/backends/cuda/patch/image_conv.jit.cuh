#pragma once

// A convolution of a picture with at most four channels, which it may quantize as it reads. A pixel is one
// word of shared memory, and so one register of an mma operand. The work is all in moving the picture, so
// blocks are small, each has its whole patch on its way at once, and several share a multiprocessor.

#include "backends/cuda/patch/finish.cuh"
#include "backends/cuda/patch/image_conv.h"

namespace octavo::cuda {

template <ImageConvForm kForm>
class ImageConv {
 public:
  using Args = ImageConvArgs;
  static constexpr int kThreads = ImageConvForm::kThreads,
                       kBlocksPerMultiprocessor = kForm.fragments * kForm.columns > 64 ? 4 : 6;

  OCTAVO_DEVICE ImageConv(const Args& args, uint8_t* shared)
      : args_(args), patch_(reinterpret_cast<uint32_t*>(shared)) {
    const auto [line, across] = args.tiles_across.divide(blockIdx.x);
    const auto [image, down] = args.tiles_down.divide(line);
    corner_ = {image, down * kTileHeight, across * kTileWidth};
  }

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    await_previous_kernel();
    load_patch();
    __syncthreads();
#pragma unroll 1
    for (int column = 0; column < args_.columns; column += kColumns) {
      int sums[kFragments][kColumns / 2]{};
      multiply(args_.weights + column * kSteps * kStepDepth / 4 + lane_index(), sums);
      finish(column, sums);
    }
  }

 private:
  static constexpr WindowForm kHeight = kForm.height, kWidth = kForm.width;
  static constexpr int kTileHeight = kForm.tile_height(), kTileWidth = kForm.tile_width;
  static constexpr int kPatchWidth = kForm.patch_width(), kVector = kForm.vector, kChannels = kForm.channels;
  static constexpr int kColumns = kForm.columns, kFragments = kForm.fragments, kSteps = kForm.steps();

  // In the tile, counted line by line: that of the thread's upper row of a fragment.
  static OCTAVO_DEVICE uint32_t pixel_of_fragment(int fragment) {
    return (threadIdx.x / 32 * kFragments + fragment) * 16 + lane_index() / 4;
  }

  OCTAVO_DEVICE uint32_t quantize_pixel(const uint32_t (&elements)[kChannels][kVector], int pixel) const {
    float values[4]{};
#pragma unroll
    for (int c = 0; c < kChannels; ++c)
      values[c] = args_.input.scaled(__uint_as_float(elements[c][pixel]), c);
    if constexpr (kForm.has_zero_point) add_zero_point(values, args_.input.zero_point);
    return pack_bytes < kForm.is_signed != 0 > (values[0], values[1], values[2], values[3]);
  }

  OCTAVO_DEVICE void load_patch() const {
    constexpr int kItems = kForm.patch_height() * kPatchWidth / kVector,
                  kElementBytes = kForm.is_float ? 4 : 1;
    constexpr int kInFlight = std::min(ceil_div(kItems, kThreads), kVector > 1 ? 3 : 9);
    const ImageInput& input = args_.input;
    const auto* image =
        static_cast<const uint8_t*>(input.data) + corner_.image * input.image_stride * kElementBytes;
    const int top = args_.height.origin(corner_.y), left = args_.width.origin(corner_.x) - kForm.margin;
#pragma unroll 1
    for (uint32_t first = threadIdx.x; first < kItems; first += kInFlight * kThreads) {
      uint32_t elements[kInFlight][kChannels][kVector];
      bool is_inside[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const uint32_t item = first + i * kThreads;
        const int y = top + item / (kPatchWidth / kVector),
                  x = left + item % (kPatchWidth / kVector) * kVector;
        is_inside[i] = item < kItems && args_.height.contains(y) && args_.width.contains(x);
        const int64_t at = is_inside[i] ? (y * args_.width.input + x) * input.pixel_stride : 0;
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
          store_words<4 * kVector>(reinterpret_cast<uint8_t*>(patch_ + (first + i * kThreads) * kVector),
                                   words);
      }
    }
  }

  OCTAVO_DEVICE void multiply(const uint32_t* weights, int (&sums)[kFragments][kColumns / 2]) const {
    constexpr uint32_t kTaps = kHeight.kernel * kWidth.kernel;
    // Taps past the last have zero weights, and may read any pixel.
    const auto offset_of = [](uint32_t first) {
      const uint32_t tap = min(first + lane_index() % 4, kTaps - 1);
      return tap / kWidth.kernel * kHeight.dilation * kPatchWidth + tap % kWidth.kernel * kWidth.dilation;
    };
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint32_t low = offset_of(8 * step), high = offset_of(8 * step + 4);
      const bool has_high = 8 * step + 4 < kTaps;
      uint4 activations[kFragments];
#pragma unroll
      for (int i = 0; i < kFragments; ++i) {
        const uint32_t pixel = pixel_of_fragment(i);
        const uint32_t *upper = patch_ + pixel / kTileWidth * kHeight.stride * kPatchWidth +
                                pixel % kTileWidth * kWidth.stride + kForm.margin,
                       *lower = upper + 8 * kWidth.stride;
        activations[i] = {upper[low], lower[low], has_high ? upper[high] : 0, has_high ? lower[high] : 0};
      }
#pragma unroll
      for (int column = 0; column < kColumns; column += 8) {
        const uint32_t* block = weights + (step * kColumns + column) * kStepDepth / 4;
        const uint32_t first = __ldg(block), second = has_high ? __ldg(block + 32) : 0;
#pragma unroll
        for (int i = 0; i < kFragments; ++i)
          mma<kForm.is_signed != 0>(sums[i] + column / 2, activations[i], first, second);
      }
    }
  }

  OCTAVO_DEVICE void finish(int column, const int (&sums)[kFragments][kColumns / 2]) const {
    const int height = args_.height.output.value(), width = args_.width.output.value();
    finish_pixels<kForm.epilogue>(
        args_.epilogue, sums, column, args_.columns,
        [&](int fragment, int half) {
          const uint32_t pixel = pixel_of_fragment(fragment);
          const int y = corner_.y + pixel / kTileWidth, x = corner_.x + pixel % kTileWidth + 8 * half;
          const int row = y < height && x < width ? (corner_.image * height + y) * width + x : kNoRow;
          return Destination{row, border_class_of<kForm.epilogue>(args_.epilogue, row, y, x)};
        },
        [&](int channel) { return GlobalTables<kForm.epilogue>{args_.epilogue, channel}; });
  }

  const Args& args_;
  uint32_t* patch_;
  Pixel corner_;
};

}  // namespace octavo::cuda
