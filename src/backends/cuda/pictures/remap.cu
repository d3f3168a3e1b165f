// Resizing, padding and normalisation in one pass, with a thread for each pixel of the model's input.

#include "backends/cuda/kernels/ptx.cuh"
#include "backends/cuda/pictures/kernels.h"

namespace octavo::cuda {
namespace {

__global__ __launch_bounds__(kItemThreads) void remap_pixels(const __grid_constant__ RemapArgs args) {
  await_previous_kernel();
  const int pixel = blockIdx.x % args.blocks_per_picture * kItemThreads + threadIdx.x;
  // A copy, so that no store can be taken to change it.
  const data::Remap remap = args.remaps[blockIdx.x / args.blocks_per_picture];
  if (pixel < args.pixels) remap.write_pixel(pixel);
}

}  // namespace

KernelEntry<RemapArgs> remap_kernel() { return remap_pixels; }

}  // namespace octavo::cuda
