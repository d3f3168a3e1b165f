#pragma once

// Tensor-core products of FP16 factors, with FP32 sums.

#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {

/// As load_matrices, with each 8 x 8 matrix of halves transposed.
OCTAVO_DEVICE uint4 load_transposed_matrices(uint32_t row_address) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(row_address)
               : "memory");
  return v;
}

/// As mma_pass of bytes, for 16 x 16 and 16 x 8 halves, which fill the same registers.
template <bool kSigned = true>
OCTAVO_DEVICE void mma_pass([[maybe_unused]] int pass, float* sums, const uint4& a, uint32_t b0,
                            uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(pass ? a.z : a.x), "r"(pass ? a.w : a.y), "r"(pass ? b1 : b0));
#endif
}

/// Adds the product of 16 x 16 and 16 x 8 halves to four sums a thread.
OCTAVO_DEVICE void mma_halves(float* sums, const uint4& a, uint32_t b0, uint32_t b1) {
#pragma unroll
  for (int pass = 0; pass < kMmaPasses; ++pass) mma_pass(pass, sums, a, b0, b1);
}

}  // namespace octavo::cuda
