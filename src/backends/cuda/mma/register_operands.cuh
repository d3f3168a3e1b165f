#pragma once

// Operands of mma.sync that do not come through shared memory.

#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {

/// Zeros unless it is wanted. It stays where it is written, ahead of what need not wait for it.
OCTAVO_DEVICE uint4 load_if(bool wanted, const void* address) {
  uint4 v{};
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %4, 0; @wanted ld.global.v4.u32 {%0, %1, %2, %3}, [%5]; }"
      : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
      : "r"(int{wanted}), "l"(address));
  return v;
}

/// The left operand of one of two products, from a thread's 16 neighbouring bytes in each of its rows.
OCTAVO_DEVICE uint4 operand_of(const uint4& upper, const uint4& lower, int product) {
  return product == 0 ? uint4{upper.x, lower.x, upper.y, lower.y} : uint4{upper.z, lower.z, upper.w, lower.w};
}

}  // namespace octavo::cuda
