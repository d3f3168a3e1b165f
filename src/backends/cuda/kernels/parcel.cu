#include "backends/cuda/kernels/parcel.h"
#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {
namespace {

__global__ __launch_bounds__(kItemThreads) void unpack(const __grid_constant__ Parcel parcel) {
  const auto [destination, offset, size] = parcel.pieces[blockIdx.x];
  const std::byte* source = parcel.bytes + offset;
  const int words = reinterpret_cast<uintptr_t>(destination) % sizeof(uint4) == 0 ? size / sizeof(uint4) : 0;
  await_previous_kernel();
  for (int i = threadIdx.x; i < words; i += kItemThreads)
    reinterpret_cast<uint4*>(destination)[i] = reinterpret_cast<const uint4*>(source)[i];
  for (int i = words * sizeof(uint4) + threadIdx.x; i < size; i += kItemThreads) destination[i] = source[i];
}

}  // namespace

KernelEntry<Parcel> unpack_kernel() { return unpack; }

}  // namespace octavo::cuda
