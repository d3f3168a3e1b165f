// The depthwise kernels that are compiled with Octavo, whose epilogues branch on their arguments.

#include <utility>

#include "backends/cuda/epilogue/run.cuh"
#include "backends/cuda/kernels/depthwise.cuh"

namespace octavo::cuda {
namespace {

template <int kTileIndex>
class DepthwiseThread : DepthwiseSums<kDepthwiseTiles[kTileIndex]> {
 public:
  OCTAVO_DEVICE DepthwiseThread(const DepthwiseArgs& args, int item) : Sums(args, item) {}

  OCTAVO_DEVICE void run() {
    float multipliers[4], biases[4];
    load_channels(args_.epilogue.multiplier, channels(), multipliers);
    load_channels(args_.epilogue.bias, channels(), biases);
    await_previous_kernel();

    const int tap_rows = kHasWindow ? 1 : args_.shape.height.kernel,
              words = kHasWindow ? 1 : args_.words_per_tap_row;
    with_flag(args_.input.is_signed, [&](auto is_signed) {
#pragma unroll 1
      for (int tap_row = 0; tap_row < tap_rows; ++tap_row) {
#pragma unroll 1
        for (int word = 0; word < words; ++word) this->template add_taps<is_signed.value>(tap_row, word);
      }
    });

    // The lines move up, so that the kernel holds one copy of the epilogue's code.
#pragma unroll 1
    for (int y = first_.y; y < min(first_.y + kLines, args_.shape.height.output.value()); ++y) {
      if (args_.requantizes) {
        requantize_line(y, multipliers, biases);
      } else if constexpr (kHasWindow) {
        activate_line(y, multipliers, biases);
      } else {
        finish_line(y);
      }
#pragma unroll
      for (int line = 1; line < kLines; ++line) sums_[line - 1] = sums_[line];
    }
  }

 private:
  using Sums = DepthwiseSums<kDepthwiseTiles[kTileIndex]>;
  using Sums::args_, Sums::first_, Sums::first_row, Sums::kLines, Sums::kPixels, Sums::pixels, Sums::quad_,
      Sums::sums_;
  static constexpr bool kHasWindow = kDepthwiseTiles[kTileIndex].window_width > 0;

  OCTAVO_DEVICE Run channels() const { return {0, 4 * quad_, args_.shape.columns}; }
  template <class QuadOf>
  OCTAVO_DEVICE void store_quads(int y, QuadOf quad_of) const {
    const ir::OutputArgs& to = args_.epilogue.outputs[0];
    const int pitch = static_cast<int>(to.pitch) / 4;
    auto* first = static_cast<decltype(quad_of(0))*>(to.data) + int64_t{first_row(y)} * pitch + quad_;
#pragma unroll
    for (int p = 0; p < kPixels; ++p) {
      const auto quad = quad_of(p);
      if (p < pixels()) *step_from(first, p, sizeof(quad) * pitch) = quad;
    }
  }

  OCTAVO_DEVICE void requantize_line(int y, const float* multipliers, const float* biases) const {
    const float lowest = args_.saturation == Saturation::SignedRelu ? 0 : -INFINITY;
    with_flag(args_.saturation != Saturation::Unsigned, [&](auto is_signed) {
      store_quads(y, [&](int p) {
        const auto at = [&](int c) {
          return fmaxf(fmaf(static_cast<float>(sums_[0].at[p][c]), multipliers[c], biases[c]), lowest);
        };
        return pack_bytes<is_signed.value>(at(0), at(1), at(2), at(3));
      });
    });
  }

  OCTAVO_DEVICE void activate_line(int y, const float* multipliers, float (&biases)[4]) const {
    const ir::EpilogueArgs& epilogue = args_.epilogue;
    float values[4 * kPixels];
#pragma unroll
    for (int p = 0; p < kPixels; ++p) {
      if (epilogue.row_class && p < pixels()) {
        const int border = ir::border_class(epilogue, y, first_.x + p);
        load_channels(epilogue.bias + border * epilogue.channel_pitch, channels(), biases);
      }
#pragma unroll
      for (int c = 0; c < 4; ++c)
        values[4 * p + c] = fmaf(static_cast<float>(sums_[0].at[p][c]), multipliers[c], biases[c]);
    }
    activate_all(values, epilogue.activation,
                 [&](int i) { return __ldg(epilogue.slope + 4 * quad_ + i % 4); });
    store_line(y, values);
  }

  OCTAVO_DEVICE void store_line(int y, float (&values)[4 * kPixels]) const {
    const ir::OutputArgs& to = args_.epilogue.outputs[0];
    // Adding minus zero changes nothing, not even the sign of a zero.
    float scales[]{to.scale, to.scale, to.scale, to.scale}, offsets[]{-0.f, -0.f, -0.f, -0.f};
    if (to.channel_scale) {
      load_channels(to.channel_scale, channels(), scales);
      load_channels(to.channel_offset, channels(), offsets);
    }
#pragma unroll
    for (int i = 0; i < 4 * kPixels; ++i) values[i] = fmaf(values[i], scales[i % 4], offsets[i % 4]);
    if (to.element == ir::Element::Float32) {
      store_quads(y, [&](int p) {
        return float4{values[4 * p], values[4 * p + 1], values[4 * p + 2], values[4 * p + 3]};
      });
    } else if (to.element == ir::Element::Float16) {
      store_quads(y, [&](int p) {
        return uint2{pack_halves(values[4 * p], values[4 * p + 1]),
                     pack_halves(values[4 * p + 2], values[4 * p + 3])};
      });
    } else {
      uint32_t words[kPixels];
      quantize(values, to.zero_point, to.element == ir::Element::Int8, words);
      store_quads(y, [&](int p) { return words[p]; });
    }
  }

  // Any epilogue, pixel by pixel. The pixels move up, because registers cannot be indexed.
  OCTAVO_DEVICE void finish_line(int y) {
    auto& sums = sums_[0].at;
#pragma unroll 1
    for (int p = 0; p < min(pixels(), kPixels); ++p) {
      float values[4];
#pragma unroll
      for (int c = 0; c < 4; ++c) values[c] = static_cast<float>(sums[0][c]);
      finish_run(args_.epilogue, {first_row(y) + p, 4 * quad_, args_.shape.columns}, values,
                 ir::border_class(args_.epilogue, y, first_.x + p));
#pragma unroll
      for (int i = 4; i < 4 * kPixels; ++i) sums[i / 4 - 1][i % 4] = sums[i / 4][i % 4];
    }
  }
};

template <int kTile>
__global__
__launch_bounds__(kDepthwiseThreads, kDepthwiseTiles[kTile].blocks_per_multiprocessor()) void depthwise(
    const __grid_constant__ DepthwiseArgs args) {
  release_next_kernel();
  const int item = blockIdx.x * kDepthwiseThreads + threadIdx.x;
  if (item < args.items) DepthwiseThread<kTile>(args, item).run();
}

template <int... kTiles>
KernelEntry<DepthwiseArgs> find_depthwise(int tile, std::integer_sequence<int, kTiles...>) {
  return std::array{KernelEntry<DepthwiseArgs>(depthwise<kTiles>)...}[tile];
}

}  // namespace

KernelEntry<DepthwiseArgs> depthwise_kernel(int tile) {
  return find_depthwise(tile, std::make_integer_sequence<int, kDepthwiseTiles.size()>());
}

}  // namespace octavo::cuda
