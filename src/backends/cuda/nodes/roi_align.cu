// RoiAlign. Neighbouring threads take neighbouring bins, so they read nearby pixels and write one run.

#include "backends/cuda/kernels/ptx.cuh"
#include "backends/cuda/nodes/roi_align.h"

namespace octavo::cuda {
namespace {

__global__ __launch_bounds__(kItemThreads) void pool_bins(const __grid_constant__ RoiAlignArgs args) {
  release_next_kernel();
  const ir::RoiAlignForm& form = args.form;
  const int64_t item = int64_t{blockIdx.x} * kItemThreads + threadIdx.x, bin = item % form.bins(),
                group = item / form.bins() % args.groups(), index = item / form.bins() / args.groups();
  await_previous_kernel();
  if (index >= form.boxes) return;
  float* const output = args.output + index * form.channels * form.bins();
  const int64_t first = group * RoiAlignArgs::kChannels;
  if (args.count && index >= *args.count) {
    for (int64_t channel = first; channel < min(first + RoiAlignArgs::kChannels, form.channels); ++channel)
      output[channel * form.bins() + bin] = 0;
    return;
  }
  const auto box = form.box(args.corners, args.batch_indices, index);
  if (box.is_too_large() || box.image < 0) {
    if (bin == 0 && group == 0)
      *args.complaint_address = box.is_too_large() ? args.too_large : args.bad_index;
    return;
  }
  form.pool<RoiAlignArgs::kChannels>(args.input, box, first, static_cast<int>(bin / form.output_width),
                                     static_cast<int>(bin % form.output_width), output);
}

}  // namespace

KernelEntry<RoiAlignArgs> roi_align_kernel() { return pool_bins; }

}  // namespace octavo::cuda
