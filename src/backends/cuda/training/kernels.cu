#include "backends/cuda/kernels/ptx.cuh"
#include "backends/cuda/training/kernels.h"

namespace octavo::cuda {
namespace {

// The position that a tap joins to one of the result, or -1.
OCTAVO_DEVICE int source_of(const Axis& axis, int position, int tap, bool gradient) {
  int at = axis.origin(position) + tap * axis.dilation;
  if (gradient) {
    at = position + axis.pad - tap * axis.dilation;
    at = at % axis.stride == 0 ? at / axis.stride : -1;
  }
  return axis.contains(at) ? at : -1;
}

__global__ __launch_bounds__(kItemThreads) void run_pooling(const __grid_constant__ PoolingArgs args) {
  const int item = blockIdx.x * kItemThreads + threadIdx.x;
  await_previous_kernel();
  if (item >= args.items) return;
  const auto [row, channel] = args.channels.divide(item);
  const Pixel pixel = pixel_of(row, args.height, args.width);
  float result = args.gradient ? 0.0f : -INFINITY, best_tap = -1;
  for (int i = 0; i < args.height.kernel; ++i) {
    const int y = source_of(args.height, pixel.y, i, args.gradient);
    for (int j = 0; y >= 0 && j < args.width.kernel; ++j) {
      const int x = source_of(args.width, pixel.x, j, args.gradient);
      if (x < 0) continue;
      const int at =
          ((pixel.image * args.height.input + y) * args.width.input + x) * args.channels.value() + channel;
      const float value = args.input[at], tap = static_cast<float>(i * args.width.kernel + j);
      if (args.gradient) {
        result += args.taps[at] == tap ? value : 0.0f;
      } else if (value > result) {
        result = value, best_tap = tap;
      }
    }
  }
  args.output[item] = result;
  if (!args.gradient) args.taps[item] = best_tap;
}

__global__ __launch_bounds__(kItemThreads) void run_convolution(
    const __grid_constant__ ConvolutionArgs args) {
  const int item = blockIdx.x * kItemThreads + threadIdx.x;
  await_previous_kernel();
  if (item >= args.items) return;
  const auto [row, channel] = args.channels.divide(item);
  const auto [group, own] = args.group_channels.divide(channel);
  const Pixel pixel = pixel_of(row, args.height, args.width);
  const int taps = args.height.kernel * args.width.kernel, first_source = group * args.group_sources;
  // Weights are [filter][tap][channel of the group], and a gradient sums over the filters.
  const int tap_step = args.gradient ? args.group_channels.value() : args.group_sources,
            source_step = args.gradient ? taps * tap_step : 1;
  const float* weights =
      args.weights + (args.gradient ? first_source * source_step + own : channel * taps * tap_step);
  float sum = 0;
  for (int tap = 0; tap < taps; ++tap) {
    const int y = source_of(args.height, pixel.y, tap / args.width.kernel, args.gradient),
              x = source_of(args.width, pixel.x, tap % args.width.kernel, args.gradient);
    if (y < 0 || x < 0) continue;
    const float* source =
        args.source + first_source +
        ((pixel.image * args.height.input + y) * args.width.input + x) * args.source_channels;
    for (int i = 0; i < args.group_sources; ++i)
      sum = fmaf(source[i], weights[tap * tap_step + i * source_step], sum);
  }
  args.result[item] = sum;
}

__global__ __launch_bounds__(kItemThreads) void run_transpose(const __grid_constant__ TransposeArgs args) {
  constexpr int kTile = TransposeArgs::kTile;
  __shared__ float tile[kTile][kTile + 1];
  const auto [band, column_tile] = args.column_tiles.divide(blockIdx.x);
  const auto [matrix, row_tile] = args.row_tiles.divide(band);
  const int start = matrix * args.rows * args.columns, row = row_tile * kTile, column = column_tile * kTile;
  const int lane = threadIdx.x % kTile;
  await_previous_kernel();
  for (int i = threadIdx.x / kTile; i < kTile; i += kItemThreads / kTile) {
    if (row + i < args.rows && column + lane < args.columns)
      tile[i][lane] = args.input[start + (row + i) * args.columns + column + lane];
  }
  __syncthreads();
  for (int i = threadIdx.x / kTile; i < kTile; i += kItemThreads / kTile) {
    if (column + i < args.columns && row + lane < args.rows)
      args.output[start + (column + i) * args.rows + row + lane] = tile[lane][i];
  }
}

}  // namespace

KernelEntry<PoolingArgs> pooling_kernel() { return run_pooling; }
KernelEntry<ConvolutionArgs> convolution_kernel() { return run_convolution; }
KernelEntry<TransposeArgs> transpose_kernel() { return run_transpose; }

}  // namespace octavo::cuda
