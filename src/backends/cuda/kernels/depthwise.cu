// INT8 depthwise convolution. A thread transposes a stretch of pixels in registers, so that a word holds four
// neighbouring pixels of one channel, and one dp4a then covers four taps.

#include "backends/cuda/kernels/depthwise.h"
#include "backends/cuda/kernels/run.cuh"

namespace octavo::cuda {
namespace {

// From four pixels of four channels each to four channels of four pixels each.
OCTAVO_DEVICE uint4 transpose_bytes(const uint32_t* pixels) {
  const uint32_t low01 = __byte_perm(pixels[0], pixels[1], 0x5140),
                 high01 = __byte_perm(pixels[0], pixels[1], 0x7362);
  const uint32_t low23 = __byte_perm(pixels[2], pixels[3], 0x5140),
                 high23 = __byte_perm(pixels[2], pixels[3], 0x7362);
  return {__byte_perm(low01, low23, 0x5410), __byte_perm(low01, low23, 0x7632),
          __byte_perm(high01, high23, 0x5410), __byte_perm(high01, high23, 0x7632)};
}

// Adds four neighbouring taps, the first of which reads column `x` of `line` for the first pixel.
template <int kStride, bool kSigned>
OCTAVO_DEVICE void add_taps(const DepthwiseArgs& args, const uint8_t* line, int x, const uint4& weights,
                            int (&sums)[kDepthwisePixels][4]) {
  constexpr int kReach = (kDepthwisePixels - 1) * kStride + 4, kWords = ceil_div(kReach, 4);
  uint32_t pixels[4 * kWords] = {};
  const uint8_t* first = line + int64_t{x} * args.input.pitch;
#pragma unroll
  for (int i = 0; i < kReach; ++i) {
    if (args.shape.width.contains(x + i))
      pixels[i] = *reinterpret_cast<const uint32_t*>(first + i * args.input.pitch);
  }
  uint4 channels[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) channels[i] = transpose_bytes(pixels + 4 * i);
#pragma unroll
  for (int p = 0; p < kDepthwisePixels; ++p) {
    const int word = p * kStride / 4, shift = p * kStride % 4 * 8;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const uint32_t low = word_of(channels[word], c);
      const uint32_t taps = shift ? __funnelshift_r(low, word_of(channels[word + 1], c), shift) : low;
      sums[p][c] = dot_bytes<kSigned>(taps, word_of(weights, c), sums[p][c]);
    }
  }
}

OCTAVO_DEVICE void requantize_strip(const DepthwiseArgs& args, const Run& run, int pixels,
                                    const int (&sums)[kDepthwisePixels][4]) {
  float multipliers[4], biases[4];
  load_channels(args.epilogue.multiplier, run, multipliers);
  load_channels(args.epilogue.bias, run, biases);
  const runtime::OutputArgs& output = args.epilogue.outputs[0];
  uint8_t* first = static_cast<uint8_t*>(output.data) + run.row * output.pitch + run.channel;
  const float lowest = args.saturation == Saturation::SignedRelu ? 0 : -INFINITY;
  with_flag(args.saturation != Saturation::Unsigned, [&](auto is_signed) {
#pragma unroll
    for (int p = 0; p < kDepthwisePixels; ++p) {
      const auto at = [&](int c) {
        return fmaxf(fmaf(static_cast<float>(sums[p][c]), multipliers[c], biases[c]), lowest);
      };
      const uint32_t word = pack_bytes<is_signed.value>(at(0), at(1), at(2), at(3));
      if (p < pixels) *reinterpret_cast<uint32_t*>(first + p * output.pitch) = word;
    }
  });
}

template <int kStride>
__global__ __launch_bounds__(kItemThreads, 3) void depthwise(const __grid_constant__ DepthwiseArgs args) {
  release_next_kernel();
  await_previous_kernel();
  const int item = blockIdx.x * kItemThreads + threadIdx.x;
  if (item >= args.items) return;
  const Axis &height = args.shape.height, &width = args.shape.width;
  const auto [rest, quad] = args.quads.divide(item);
  const auto [line, strip] = args.strips.divide(rest);
  const auto [image, y] = height.output.divide(line);
  const int x = strip * kDepthwisePixels;

  int sums[kDepthwisePixels][4] = {};
  with_flag(args.input.is_signed, [&](auto is_signed) {
#pragma unroll 1
    for (int tap_y = 0; tap_y < height.kernel; ++tap_y) {
      const int source_y = height.origin(y) + tap_y * height.dilation;
      if (!height.contains(source_y)) continue;
      const uint8_t* source = args.input.data +
                              int64_t{(image * height.input + source_y) * width.input} * args.input.pitch +
                              4 * quad;
      const uint4* weights = reinterpret_cast<const uint4*>(args.weights) +
                             tap_y * args.words_per_tap_row * args.quads.value() + quad;
#pragma unroll 1
      for (int word = 0; word < args.words_per_tap_row; ++word) {
        add_taps<kStride, is_signed.value>(args, source, width.origin(x) + 4 * word,
                                           __ldg(weights + word * args.quads.value()), sums);
      }
    }
  });

  Run run{line * width.output.value() + x, 4 * quad, args.shape.columns};
  const int pixels = min(kDepthwisePixels, width.output.value() - x);
  if (args.requantizes) return requantize_strip(args, run, pixels, sums);
#pragma unroll 1
  for (int p = 0; p < pixels; ++p, ++run.row) {
    float values[4];
#pragma unroll
    for (int c = 0; c < 4; ++c) values[c] = static_cast<float>(sums[0][c]);
    finish_run(args.epilogue, run, values, runtime::border_class(args.epilogue, y, x + p));
    // The pixels move up, because registers cannot be indexed.
#pragma unroll
    for (int i = 4; i < 4 * kDepthwisePixels; ++i) sums[i / 4 - 1][i % 4] = sums[i / 4][i % 4];
  }
}

}  // namespace

KernelEntry<DepthwiseArgs> depthwise_kernel(int stride) { return stride == 1 ? depthwise<1> : depthwise<2>; }

}  // namespace octavo::cuda
