#include "backends/cuda/kernels/norm.cuh"

namespace octavo::cuda {
namespace {

template <int kRuns>
__global__ __launch_bounds__(kItemThreads) void normalise(const __grid_constant__ NormArgs args) {
  release_next_kernel();
  await_previous_kernel();
  const int lanes = 1 << args.log_lanes, block = args.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const int row = block * (kItemThreads >> args.log_lanes) + (threadIdx.x >> args.log_lanes);
  // Past the last row, lanes have no channels, but still take part in the shuffles.
  const int channels = row < args.rows ? args.channels : 0, first = (threadIdx.x & (lanes - 1)) * 4;
  const auto run_at = [&](int index) {
    return Run{row, first + index * lanes * kNormRun, channels, lanes * 4};
  };

  float values[kRuns][kNormRun]{};
#pragma unroll
  for (int r = 0; r < kRuns; ++r) {
    if (run_at(r).has(0)) load_reals(args.input, run_at(r), values[r]);
  }
  auto& all = reinterpret_cast<float(&)[kRuns * kNormRun]>(values);
  const auto exists = [&](int i) { return run_at(i / kNormRun).has(i % kNormRun); };
#pragma unroll
  for (int i = 0; i < kRuns * kNormRun; ++i) all[i] = exists(i) ? all[i] : 0;
  const float factor = centre_row(args, all, exists);

  // The runs move down through the registers, so that the kernel holds one copy of the epilogue's code.
#pragma unroll 1
  for (int index = 0; run_at(index).has(0); ++index) {
#pragma unroll
    for (float& value : values[0]) value *= factor;
    finish_run(args.epilogue, run_at(index), values[0]);
#pragma unroll
    for (int i = 0; i < (kRuns - 1) * kNormRun; ++i)
      values[i / kNormRun][i % kNormRun] = values[i / kNormRun + 1][i % kNormRun];
  }
}

}  // namespace

KernelEntry<NormArgs> norm_kernel(int runs) {
  return runs <= kFewNormRuns ? normalise<kFewNormRuns> : normalise<kMostNormChannels / 32 / kNormRun>;
}

}  // namespace octavo::cuda
