#pragma once

// INT8 depthwise convolution. A thread transposes a stretch of pixels in registers, so that a word holds four
// neighbouring pixels of one channel, and one dp4a then covers four taps.

#include "backends/cuda/kernels/depthwise.h"
#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {

// From four pixels of four channels each to four channels of four pixels each.
OCTAVO_DEVICE uint4 transpose_bytes(const uint32_t* pixels) {
  const uint32_t low01 = __byte_perm(pixels[0], pixels[1], 0x5140),
                 high01 = __byte_perm(pixels[0], pixels[1], 0x7362);
  const uint32_t low23 = __byte_perm(pixels[2], pixels[3], 0x5140),
                 high23 = __byte_perm(pixels[2], pixels[3], 0x7362);
  return {__byte_perm(low01, low23, 0x5410), __byte_perm(low01, low23, 0x7632),
          __byte_perm(high01, high23, 0x5410), __byte_perm(high01, high23, 0x7632)};
}

/// The sums of one thread's tile. A kernel derives from it, and adds an epilogue. Where it knows the
/// input's pitch, the loads of a line share one address.
template <DepthwiseTile kTile, int kPitch = 0>
class DepthwiseSums {
 protected:
  static constexpr int kStride = kTile.stride, kLines = kTile.lines, kPixels = kTile.pixels;

  struct LineSums {
    int at[kPixels][4];
  };

  OCTAVO_DEVICE DepthwiseSums(const DepthwiseArgs& args, int item) : args_(args) {
    const auto [rest, quad] = args.quads.divide(item);
    const auto [bands, strip] = args.strips.divide(rest);
    const auto [image, band] = args.bands.divide(bands);
    first_ = {image, band * kLines, strip * kPixels};
    quad_ = quad;
  }

  OCTAVO_DEVICE int pixels() const { return args_.shape.width.output.value() - first_.x; }
  OCTAVO_DEVICE int first_row(int y) const {
    return (first_.image * args_.shape.height.output.value() + y) * args_.shape.width.output.value() +
           first_.x;
  }

  // Adds kTapRows x kTapColumns taps.
  template <bool kSigned>
  OCTAVO_DEVICE void add_taps(int first_tap_row, int first_word) {
    const Axis &height = args_.shape.height, &width = args_.shape.width;
    const int x = width.origin(first_.x) + 4 * first_word, quads = args_.quads.value();
    const uint4* weights =
        args_.weights + (first_tap_row * args_.words_per_tap_row + first_word) * quads + quad_;
    uint32_t inside = 0;
#pragma unroll
    for (int i = 0; i < kReach; ++i) inside |= uint32_t{width.contains(x + i)} << i;

#pragma unroll
    for (int row = 0; row < kTapRows + (kLines - 1) * kStride; ++row) {
      const int y = height.origin(first_.y) + (first_tap_row + row) * height.dilation;
      const Stretch stretch = load_stretch(y, x, height.contains(y) ? inside : 0);
#pragma unroll
      for (int i = 0; i < kLines * kTapWords; ++i) {
        const int line = i / kTapWords, word = i % kTapWords, tap_row = row - line * kStride;
        if (tap_row < 0 || tap_row >= kTapRows) continue;
        const uint4 taps = __ldg(step_from(weights, tap_row * kTapWords + word, sizeof(uint4) * quads));
        for_each_sum(sums_[line], [&](int& sum, int p, int c) {
          sum = dot_bytes<kSigned>(stretch.four_from(p * kStride + 4 * word, c), word_of(taps, c), sum);
        });
      }
    }
  }

  const DepthwiseArgs& args_;
  Pixel first_;
  int quad_;
  LineSums sums_[kLines]{};

 private:
  static constexpr int kTapRows = kTile.window_height ? kTile.window_height : 1,
                       kTapColumns = kTile.window_width ? kTile.window_width : 4;
  static constexpr int kTapWords = ceil_div(kTapColumns, 4);
  static constexpr int kLastOrigin = (kPixels - 1) * kStride, kReach = kLastOrigin + kTapColumns;
  static constexpr int kWords = ceil_div(kLastOrigin, 4) + kTapWords;

  /// kReach pixels of an input line, as words of four pixels for each of four channels.
  struct Stretch {
    uint4 words[kWords];

    OCTAVO_DEVICE uint32_t four_from(int pixel, int channel) const {
      const uint32_t low = word_of(words[pixel / 4], channel);
      return pixel % 4 ? __funnelshift_r(low, word_of(words[pixel / 4 + 1], channel), pixel % 4 * 8) : low;
    }
  };

  // Bit i of `inside` says whether pixel x + i exists.
  OCTAVO_DEVICE Stretch load_stretch(int y, int x, uint32_t inside) const {
    const int pitch = kPitch ? kPitch : args_.input.pitch, line = first_.image * args_.shape.height.input + y;
    const uint8_t* first = args_.input.data + int64_t{line * args_.shape.width.input + x} * pitch + 4 * quad_;
    uint32_t loaded[4 * kWords] = {};
#pragma unroll
    for (int i = 0; i < kReach; ++i) {
      if (inside >> i & 1) loaded[i] = *reinterpret_cast<const uint32_t*>(step_from(first, i, pitch));
    }
    Stretch stretch;
#pragma unroll
    for (int i = 0; i < kWords; ++i) stretch.words[i] = transpose_bytes(loaded + 4 * i);
    return stretch;
  }

  template <class Function>
  static OCTAVO_DEVICE void for_each_sum(LineSums& sums, Function function) {
#pragma unroll
    for (int i = 0; i < 4 * kPixels; ++i) function(sums.at[i / 4][i % 4], i / 4, i % 4);
  }
};

}  // namespace octavo::cuda
