#pragma once

// The usual start of a residual network as one kernel on mma.sync: see PooledImageForm.
//
// A warp keeps the weights of 32 channels in registers, and goes down a strip of 16 convolved pixels, two
// lines at a time. The even pixels are a fragment's upper rows and the odd ones its lower, so a thread has
// all of a pool's window but the last column, which one shuffle brings. Only the sums that win are finished.

#include "backends/cuda/mma/fragment.cuh"
#include "backends/cuda/patch/image_patch.cuh"
#include "backends/cuda/patch/pooled_image_conv.h"

namespace octavo::cuda {

template <PooledImageForm kForm>
class PooledImageConv {
 public:
  using Args = PooledImageArgs;
  static constexpr int kThreads = ImageConvForm::kThreads,
                       kBlocksPerMultiprocessor = PooledImageForm::kBlocks;

  OCTAVO_DEVICE PooledImageConv(const Args& args, uint8_t* shared)
      : args_(args), patch_(reinterpret_cast<uint32_t*>(shared)) {
    const auto [line, across] = args.conv.tiles_across.divide(blockIdx.x);
    const auto [image, down] = args.conv.tiles_down.divide(line);
    corner_ = {image, down * kForm.tile_height, across * PooledImageForm::kTileWidth};
  }

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    await_previous_kernel();
    load_image_patch<kForm.image, kForm.patch_height(), kPatchWidth>(
        args_.conv, {corner_.image, args_.pool_height.origin(corner_.y), args_.pool_width.origin(corner_.x)},
        patch_);
    __syncthreads();
    if (corner_.x + first_pixel() >= args_.pool_width.output.value()) return;
#pragma unroll 1
    for (int column = 0; column < args_.conv.columns; column += kColumns) descend(column);
  }

 private:
  static constexpr WindowForm kHeight = kForm.height;
  static constexpr int kColumns = PooledImageForm::kColumns, kSums = kColumns / 2,
                       kPatchWidth = kForm.patch_width();
  static constexpr int kLowest = -INT32_MAX - 1;
  using Weights = uint2[kHeight.kernel][kColumns / 8];
  using Epilogue = FormedEpilogue<kForm.epilogue, kSums / 2>;

  // Pooled, in the tile: the warp's first, and the thread's own.
  static OCTAVO_DEVICE int first_pixel() { return threadIdx.x / 32 * PooledImageForm::kWarpWidth; }
  static OCTAVO_DEVICE int own_pixel() { return first_pixel() + lane_index() / 4; }

  // The tile's convolved lines from `first` on. A line of the patch is read once for all of them.
  template <int kLines>
  OCTAVO_DEVICE void convolve(int first, const Weights& weights, int (&sums)[kLines][kSums]) const {
    constexpr int kStride = kForm.width_stride, kReach = kHeight.reach(kLines);
    const uint32_t* even = patch_ + first * kHeight.stride * kPatchWidth + 2 * own_pixel() * kStride +
                           kForm.image.margin + lane_index() % 4;
#pragma unroll
    for (int y = 0; y < kReach; ++y, even += kPatchWidth) {
      const uint4 pixels{even[0], even[kStride], even[4], even[kStride + 4]};
#pragma unroll
      for (int i = 0; i < kMmaPasses * kLines; ++i) {
        const int line = i % kLines, tap = y - line * kHeight.stride;
#pragma unroll
        for (int j = 0; j < kColumns / 8 && tap >= 0 && tap < kHeight.kernel; ++j)
          mma_pass<kForm.image.is_signed != 0>(i / kLines, sums[line] + 4 * j, pixels, weights[tap][j].x,
                                               weights[tap][j].y);
      }
    }
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      if (args_.pool_height.contains(args_.pool_height.origin(corner_.y) + first + line)) continue;
#pragma unroll
      for (int& sum : sums[line]) sum = kLowest;
    }
  }

  OCTAVO_DEVICE void descend(int column) const {
    Weights weights;
    const uint32_t* packed = args_.conv.weights + column * kHeight.kernel * kStepDepth / 4 + lane_index();
#pragma unroll
    for (int i = 0; i < kHeight.kernel * kColumns / 8; ++i)
      weights[i / (kColumns / 8)][i % (kColumns / 8)] = {__ldg(packed + 64 * i), __ldg(packed + 64 * i + 32)};
    const Epilogue epilogue(args_.conv.epilogue, Epilogue::first_channel(column), args_.conv.columns);
    const int height = args_.pool_height.output.value(), width = args_.pool_width.output.value();
    const int x = corner_.x + own_pixel(), left = args_.pool_width.origin(x);
    const bool has_even = args_.pool_width.contains(left), has_odd = args_.pool_width.contains(left + 1);
    const bool stores = x < width && lane_index() / 4 < PooledImageForm::kWarpWidth;

    // The last convolved line of one pooled line is the first of the next.
    int last[1][kSums]{};
    convolve(0, weights, last);
#pragma unroll 1
    for (int y = corner_.y; y < min(corner_.y + kForm.tile_height, height); ++y) {
      int sums[2][kSums]{};
      convolve(2 * (y - corner_.y) + 1, weights, sums);
      const auto tallest = [&](int at) {
        return max(std::exchange(last[0][at], sums[1][at]), max(sums[0][at], sums[1][at]));
      };
      float values[kSums / 2];
#pragma unroll
      for (int i = 0; i < kSums / 2; ++i) {
        const int upper = tallest(sum_index(0, i)), lower = tallest(sum_index(1, i));
        const int even = has_even ? upper : kLowest, odd = has_odd ? lower : kLowest;
        values[i] = static_cast<float>(max(max(even, odd), __shfl_down_sync(~0u, even, 4)));
      }
      epilogue.scale(values);
      epilogue.finish(stores ? (corner_.image * height + y) * width + x : kNoRow, values, {});
    }
  }

  const Args& args_;
  uint32_t* patch_;
  Pixel corner_;
};

}  // namespace octavo::cuda
