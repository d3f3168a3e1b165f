#pragma once

// A convolution of a picture with at most four channels, which it may quantize as it reads. A pixel is one
// word of shared memory, and so one register of an mma operand. The work is all in moving the picture, so
// blocks are small, each has its whole patch on its way at once, and several share a multiprocessor.

#include "backends/cuda/mma/finish.cuh"
#include "backends/cuda/patch/image_patch.cuh"

namespace octavo::cuda {

template <ImageConvForm kForm>
class ImageConv {
 public:
  using Args = ImageConvArgs;
  static constexpr int kThreads = ImageConvForm::kThreads, kBlocksPerMultiprocessor = kForm.blocks();

  OCTAVO_DEVICE ImageConv(const Args& args, uint8_t* shared)
      : args_(args), patch_(reinterpret_cast<uint32_t*>(shared)) {
    const auto [line, across] = args.tiles_across.divide(blockIdx.x);
    const auto [image, down] = args.tiles_down.divide(line);
    corner_ = {image, down * kTileHeight, across * kTileWidth};
  }

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    const int tile_class = common_border_class();
    await_previous_kernel();
    load_image_patch<kForm.image, kForm.patch_height(), kPatchWidth>(args_, corner_, patch_);
    __syncthreads();
#pragma unroll 1
    for (int column = 0; column < args_.columns; column += kColumns) {
      int sums[kFragments][kColumns / 2]{};
      multiply(args_.weights + column * kSteps * kStepDepth / 4 + lane_index(), sums);
      // Inside the picture, all of a thread's pixels share one load of their biases.
      if (tile_class != kMixed) {
        finish(column, sums, [&](int, int, int) { return tile_class; });
      } else {
        finish(column, sums, [&](int row, int y, int x) {
          return border_class_of<kForm.epilogue>(args_.epilogue, row, y, x);
        });
      }
    }
  }

 private:
  static constexpr WindowForm kHeight = kForm.height, kWidth = kForm.width;
  static constexpr int kTileHeight = kForm.tile_height(), kTileWidth = kForm.tile_width;
  static constexpr int kPatchWidth = kForm.patch_width();
  static constexpr int kColumns = kForm.columns, kFragments = kForm.fragments, kSteps = kForm.steps();
  static constexpr int kMixed = -1;

  // The class that all the tile's pixels have, or kMixed.
  OCTAVO_DEVICE int common_border_class() const {
    static_assert(kTileHeight <= 32 && kTileWidth <= 32);
    if constexpr (!kForm.epilogue.has_border_classes) return 0;
    const int y = min(corner_.y + lane_index() % kTileHeight, args_.height.output.value() - 1),
              x = min(corner_.x + lane_index() % kTileWidth, args_.width.output.value() - 1);
    const int of_line = __ldg(args_.epilogue.row_class + y),
              of_column = __ldg(args_.epilogue.column_class + x);
    const int first_line = __shfl_sync(~0u, of_line, 0), first_column = __shfl_sync(~0u, of_column, 0);
    return __all_sync(~0u, of_line == first_line && of_column == first_column) ? of_line + of_column : kMixed;
  }

  // In the tile, counted line by line: that of the thread's upper row of a fragment.
  static OCTAVO_DEVICE uint32_t pixel_of_fragment(int fragment) {
    return (threadIdx.x / 32 * kFragments + fragment) * 16 + lane_index() / 4;
  }

  OCTAVO_DEVICE void multiply(const uint32_t* weights, int (&sums)[kFragments][kColumns / 2]) const {
    constexpr uint32_t kTaps = kHeight.kernel * kWidth.kernel;
    uint32_t own = lane_index() % 4;
    // Or the compiler keeps the address of every tap from one group of columns to the next, and spills.
    asm volatile("" : "+r"(own));
    // Taps past the last have zero weights, and may read any pixel.
    const auto offset_of = [&](uint32_t first) {
      const uint32_t tap = min(first + own, kTaps - 1);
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
                                pixel % kTileWidth * kWidth.stride + kForm.image.margin,
                       *lower = upper + 8 * kWidth.stride;
        activations[i] = {upper[low], lower[low], has_high ? upper[high] : 0, has_high ? lower[high] : 0};
      }
#pragma unroll
      for (int column = 0; column < kColumns; column += 8) {
        const uint32_t* block = weights + (step * kColumns + column) * kStepDepth / 4;
        const uint32_t first = __ldg(block), second = has_high ? __ldg(block + 32) : 0;
#pragma unroll
        for (int i = 0; i < (has_high ? kMmaPasses : 1) * kFragments; ++i)
          mma_pass<kForm.image.is_signed != 0>(i / kFragments, sums[i % kFragments] + column / 2,
                                               activations[i % kFragments], first, second);
      }
    }
  }

  template <class ClassOf>
  OCTAVO_DEVICE void finish(int column, const int (&sums)[kFragments][kColumns / 2], ClassOf class_of) const {
    const int height = args_.height.output.value(), width = args_.width.output.value();
    finish_pixels<kForm.epilogue>(
        args_.epilogue, sums, column, args_.columns,
        [&](int fragment, int half) {
          const uint32_t pixel = pixel_of_fragment(fragment);
          const int y = corner_.y + pixel / kTileWidth, x = corner_.x + pixel % kTileWidth + 8 * half;
          const int row = y < height && x < width ? (corner_.image * height + y) * width + x : kNoRow;
          return Destination{row, class_of(row, y, x)};
        },
        [&](int channel) { return GlobalTables<kForm.epilogue>{args_.epilogue, channel}; });
  }

  const Args& args_;
  uint32_t* patch_;
  Pixel corner_;
};

}  // namespace octavo::cuda
