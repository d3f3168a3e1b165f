#include "backends/cuda/kernels/parcel.h"
#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {
namespace {

__global__ __launch_bounds__(kItemThreads) void unpack(const __grid_constant__ Parcel parcel) {
  const auto [destination, offset, size] = parcel.pieces[blockIdx.x];
  const std::byte* source = (parcel.tray ? parcel.tray : parcel.bytes) + offset;
  const int first = blockIdx.y * Parcel::kBlockBytes + threadIdx.x * Parcel::kAlignment;
  // Each piece is followed by room up to a whole vector.
  const uint4 vector = first < size ? *reinterpret_cast<const uint4*>(source + first) : uint4{};
  await_previous_kernel();
  if (first + Parcel::kAlignment <= size && reinterpret_cast<uintptr_t>(destination) % sizeof vector == 0) {
    *reinterpret_cast<uint4*>(destination + first) = vector;
    return;
  }
  const uint32_t words[]{vector.x, vector.y, vector.z, vector.w};
#pragma unroll
  for (int i = 0; i < Parcel::kAlignment; ++i) {
    if (first + i < size) destination[first + i] = static_cast<std::byte>(words[i / 4] >> i % 4 * 8);
  }
}

}  // namespace

KernelEntry<Parcel> unpack_kernel() { return unpack; }

}  // namespace octavo::cuda
