#include <limits>

#include "backends/cuda/kernels/pool.h"
#include "backends/cuda/kernels/run.cuh"

namespace octavo::cuda {
namespace {

OCTAVO_DEVICE int counted_taps(const Axis& axis, int position, PoolArgs::Counted counted) {
  const int origin = axis.origin(position);
  const auto taps_before = [&](int limit) {
    return min(ceil_div(max(limit - origin, 0), axis.dilation), axis.kernel);
  };
  return taps_before(counted.last) - taps_before(counted.first);
}

template <int kCount>
OCTAVO_DEVICE void load_tap(const runtime::OperandArgs& input, const Run& run, float (&values)[kCount]) {
  load_floats(static_cast<const float*>(input.data) + run.row * input.pitch, input.pitch, run, values);
}

// As integers, whose sum is exact.
template <int kCount>
OCTAVO_DEVICE void load_tap(const runtime::OperandArgs& input, const Run& run, int (&values)[kCount]) {
  uint32_t words[kCount / 4];
  load_bytes(static_cast<const uint8_t*>(input.data) + run.row * input.pitch, input.pitch, run, words);
  const bool is_signed = input.element == runtime::Element::Int8;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    values[i] = dot_bytes<false>(words[i / 4] ^ (is_signed ? 0x80808080 : 0), 1u << i % 4 * 8,
                                 -input.zero_point - (is_signed ? 128 : 0));
  }
}

template <class Sum, int kCount>
__global__ __launch_bounds__(kItemThreads) void pool(const __grid_constant__ PoolArgs args) {
  release_next_kernel();
  await_previous_kernel();
  const int64_t item = int64_t{blockIdx.x} * kItemThreads + threadIdx.x;
  const int sharers = 1 << args.log_sharers, share = threadIdx.x & (sharers - 1);
  // Threads past the end repeat the last item, so that whole warps take part in the shuffles.
  const auto [row, run_index] = args.runs.divide(min(item, args.items - 1) >> args.log_sharers);
  const Axis &height = args.height, &width = args.width;
  const Pixel at = pixel_of(row, height, width);

  Sum sums[kCount];
  with_flag(args.is_max, [&](auto is_max) {
    const auto join = [](Sum a, Sum b) { return decltype(is_max)::value ? max(a, b) : a + b; };
    constexpr Sum lowest = std::numeric_limits<Sum>::lowest();
#pragma unroll
    for (Sum& sum : sums) sum = is_max.value ? lowest : 0;
#pragma unroll 2
    for (int tap = share; tap < height.kernel * width.kernel; tap += sharers) {
      const auto [tap_y, tap_x] = args.kernel_width.divide(tap);
      const int y = height.origin(at.y) + tap_y * height.dilation,
                x = width.origin(at.x) + tap_x * width.dilation;
      if (!height.contains(y) || !width.contains(x)) continue;
      Sum values[kCount];
      load_tap(args.input,
               {(at.image * height.input + y) * width.input + x, run_index * kCount, args.channels}, values);
#pragma unroll
      for (int i = 0; i < kCount; ++i) sums[i] = join(sums[i], values[i]);
    }
#pragma unroll 1
    for (int distance = 1; distance < sharers; distance *= 2) {
#pragma unroll
      for (Sum& sum : sums) sum = join(sum, __shfl_xor_sync(~0u, sum, distance));
    }
  });
  if (item >= args.items || share != 0) return;

  float values[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<float>(sums[i]);
  if (!args.is_max) {
    const float count =
        counted_taps(height, at.y, args.counted_y) * counted_taps(width, at.x, args.counted_x);
#pragma unroll
    for (float& value : values) value /= count;
  }
  finish_run(args.epilogue, {row, run_index * kCount, args.channels}, values);
}

}  // namespace

KernelEntry<PoolArgs> pool_kernel(bool bytes) { return bytes ? pool<int, 16> : pool<float, 4>; }

}  // namespace octavo::cuda
