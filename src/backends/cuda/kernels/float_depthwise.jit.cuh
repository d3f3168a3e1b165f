#pragma once

// A depthwise convolution of floats, with code for exactly its window, so that all its loads are on their way
// at once.

#include <type_traits>

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/kernels/float_conv.h"

namespace octavo::cuda {

template <FloatDepthwiseForm kForm>
class FloatDepthwise {
 public:
  using Args = FloatDepthwiseArgs;
  static constexpr int kThreads = FloatDepthwiseForm::kThreads, kBlocksPerMultiprocessor = 4;

  OCTAVO_DEVICE FloatDepthwise(const Args& args, uint8_t*) : args_(args), conv_(args.conv) {}

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    const int item = blockIdx.x * kThreads + threadIdx.x;
    if (item >= args_.items) return;
    const Axis &height = conv_.shape.height, &width = conv_.shape.width;
    const auto [strips, quad] = conv_.quads.divide(item);
    const auto [line, strip] = args_.strips.divide(strips);
    const auto [image, y] = height.output.divide(line);
    const Epilogue epilogue(conv_.epilogue, 4 * quad, conv_.shape.columns);
    __builtin_assume(4 * quad < conv_.shape.columns);
    const int left = width.origin(strip * kPixels);
    Mask inside = 0;
#pragma unroll
    for (int i = 0; i < kReach; ++i) inside |= Mask{width.contains(left + i)} << i;
    await_previous_kernel();

    float sums[kPixels][4]{};
#pragma unroll
    for (int tap_row = 0; tap_row < kForm.window_height; ++tap_row) {
      const int top = height.origin(y) + tap_row * height.dilation;
      add_taps(tap_row, (image * height.input + top) * width.input + left, height.contains(top) ? inside : 0,
               quad, sums);
    }
#pragma unroll
    for (int p = 0; p < kPixels; ++p) {
      const int x = strip * kPixels + p,
                row = x < width.output.value() ? line * width.output.value() + x : kNoRow;
      epilogue.scale(sums[p]);
      epilogue.finish(row, sums[p], epilogue.fetch(row));
    }
  }

 private:
  static constexpr int kPixels = kForm.pixels, kWidth = kForm.window_width,
                       kReach = (kPixels - 1) * kForm.stride + kWidth;
  using Mask = std::conditional_t<(kReach > 32), uint64_t, uint32_t>;
  using Input = Elements<kForm.input, 4, 4>;
  using Epilogue = FormedEpilogue<kForm.epilogue, 4, HeldTables<kForm.epilogue, 4>>;

  // One row of the window, from `first_row` of the input on. Bit i of `inside` says whether pixel i exists.
  OCTAVO_DEVICE void add_taps(int tap_row, int first_row, Mask inside, int quad,
                              float (&sums)[kPixels][4]) const {
    const uint8_t* first = static_cast<const uint8_t*>(conv_.input.data) +
                           (int64_t{first_row} * kForm.pitch + 4 * quad) * Input::kSize;
    Input inputs[kReach];
#pragma unroll
    for (int i = 0; i < kReach; ++i) {
      inputs[i] = Input::load_at(first + int64_t{i} * kForm.pitch * Input::kSize,
                                 inside >> i & 1 ? 0 : kNoRow, 4 * quad, conv_.shape.columns);
    }
#pragma unroll
    for (int tap = 0; tap < kWidth; ++tap) {
      float weights[4];
      load_global_entries<4>(
          step_from(conv_.weights + 4 * quad, tap_row * kWidth + tap, sizeof weights * conv_.quads.value()),
          weights);
#pragma unroll
      for (int i = 0; i < 4 * kPixels; ++i) {
        const int p = i / 4, c = i % 4;
        sums[p][c] = fmaf(inputs[p * kForm.stride + tap].centred(conv_.input, c), weights[c], sums[p][c]);
      }
    }
  }

  const Args& args_;
  const FloatConvArgs& conv_;
};

}  // namespace octavo::cuda
