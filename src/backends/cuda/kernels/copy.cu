#include "backends/cuda/kernels/copy.h"
#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {
namespace {

template <class Unit>
__global__ __launch_bounds__(kItemThreads) void copy_units(const __grid_constant__ CopyArgs args) {
  release_next_kernel();
  const int item = min(blockIdx.x * kItemThreads + threadIdx.x, args.items - 1);
  const auto [line, k] = args.inners.divide(item);
  const auto [i, j] = args.middles.divide(line);
  const int64_t from = args.outer_from[i] + args.middle_from[j] + args.inner[k],
                to = args.outer_to[i] + args.middle_to[j] + k;
  const uint64_t fill[]{args.fill, args.fill};
  Unit unit;
  memcpy(&unit, fill, sizeof unit);
  await_previous_kernel();
  if (from >= 0) unit = static_cast<const Unit*>(args.input)[from];
  static_cast<Unit*>(args.output)[to] = unit;
}

}  // namespace

KernelEntry<CopyArgs> copy_kernel(int unit_bytes) {
  if (unit_bytes == 16) return copy_units<uint4>;
  if (unit_bytes == 8) return copy_units<uint64_t>;
  if (unit_bytes == 4) return copy_units<uint32_t>;
  return unit_bytes == 2 ? copy_units<uint16_t> : copy_units<uint8_t>;
}

}  // namespace octavo::cuda
