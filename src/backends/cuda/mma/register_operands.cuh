#pragma once

// For operands of mma.sync that go from memory into registers.

#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {

/// Leaves `v` alone unless it is wanted.
OCTAVO_DEVICE void reload_if(bool wanted, const void* address, uint4& v) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %4, 0; @wanted ld.global.v4.u32 {%0, %1, %2, %3}, [%5]; }"
      : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
      : "r"(int{wanted}), "l"(address));
}

/// Zeros unless it is wanted.
OCTAVO_DEVICE uint4 load_if(bool wanted, const void* address) {
  uint4 v{};
  reload_if(wanted, address, v);
  return v;
}

/// The left operand of one of two products, from a thread's 16 neighbouring bytes in each of its rows.
OCTAVO_DEVICE uint4 operand_of(const uint4& upper, const uint4& lower, int product) {
  return product == 0 ? uint4{upper.x, lower.x, upper.y, lower.y} : uint4{upper.z, lower.z, upper.w, lower.w};
}

}  // namespace octavo::cuda
