#pragma once

// The products of a warpgroup: 64 rows by 16 to 256 columns by 32 bytes of depth. They run
// asynchronously. Each warp's sums are fragments (see fragment.cuh), side by side.

#include "backends/cuda/kernels/ptx.cuh"

namespace octavo::cuda {

/// A matrix in shared memory whose rows are 32, 64 or 128 bytes, in the swizzle of that width.
struct SharedMatrix {
  uint32_t low, high;

  static OCTAVO_DEVICE SharedMatrix at(uint32_t address, int row_bytes = 128) {
    const uint32_t swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
    return {address >> 4, 8 * row_bytes >> 4 | swizzle << 30};
  }
  /// Unswizzled rows of 32 bytes that start 16 bytes apart, and so overlap.
  static OCTAVO_DEVICE SharedMatrix sliding(uint32_t address) { return {address >> 4 | 1 << 16, 128 >> 4}; }
  /// Unswizzled rows of 32 bytes, as [8 rows][half of the bytes][row][16 bytes].
  static OCTAVO_DEVICE SharedMatrix in_blocks(uint32_t address) {
    return {address >> 4 | 128 >> 4 << 16, 256 >> 4};
  }
  OCTAVO_DEVICE SharedMatrix operator+(int bytes) const { return {low + (bytes >> 4), high}; }
  OCTAVO_DEVICE uint64_t descriptor() const { return uint64_t{high} << 32 | low; }
};

/// Orders earlier writes to registers before the products that follow.
OCTAVO_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
OCTAVO_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all but the last kPending commits.
template <int kPending>
OCTAVO_DEVICE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of `sums` above the wait that precedes this.
template <int kCount>
OCTAVO_DEVICE void pin(int (&sums)[kCount]) {
#pragma unroll
  for (int& sum : sums) asm volatile("" : "+r"(sum));
}

template <int kCount>
OCTAVO_DEVICE void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i]));
}

// clang-format off
#define OCTAVO_NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define OCTAVO_NAMES_16 OCTAVO_NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define OCTAVO_NAMES_32 OCTAVO_NAMES_16 ", " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define OCTAVO_NAMES_64 OCTAVO_NAMES_32 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define OCTAVO_NAMES_128 OCTAVO_NAMES_64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
// clang-format on
#define OCTAVO_SUMS_4(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define OCTAVO_SUMS_8(i) OCTAVO_SUMS_4(i), OCTAVO_SUMS_4(i + 4)
#define OCTAVO_SUMS_16(i) OCTAVO_SUMS_8(i), OCTAVO_SUMS_8(i + 8)
#define OCTAVO_SUMS_32(i) OCTAVO_SUMS_16(i), OCTAVO_SUMS_16(i + 16)
#define OCTAVO_SUMS_64(i) OCTAVO_SUMS_32(i), OCTAVO_SUMS_32(i + 32)
#define OCTAVO_SUMS_128(i) OCTAVO_SUMS_64(i), OCTAVO_SUMS_64(i + 64)

#define OCTAVO_WGMMA_AS(type, columns, count, flag, operands, ...)                                       \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, " flag                                                \
               ", 0;\n"                                                                                  \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32." type ".s8 {" OCTAVO_NAMES_##count \
               "}, " operands ", add; }"                                                                 \
               : OCTAVO_SUMS_##count(0)                                                                  \
               : "r"(int{accumulate}), "l"(weights.descriptor()), __VA_ARGS__)
#define OCTAVO_WGMMA(columns, ...)                                                           \
  if constexpr (kColumns == columns && kSigned) OCTAVO_WGMMA_AS("s8", columns, __VA_ARGS__); \
  if constexpr (kColumns == columns && !kSigned) OCTAVO_WGMMA_AS("u8", columns, __VA_ARGS__)

/// sums = activations x weights + (accumulate ? sums : 0)
template <int kColumns, bool kSigned>
OCTAVO_DEVICE void wgmma(int* sums, SharedMatrix activations, SharedMatrix weights, bool accumulate) {
  OCTAVO_WGMMA(64, 32, "%32", "%34, %33", "l"(activations.descriptor()));
  OCTAVO_WGMMA(128, 64, "%64", "%66, %65", "l"(activations.descriptor()));
  OCTAVO_WGMMA(256, 128, "%128", "%130, %129", "l"(activations.descriptor()));
}

/// The same with activations in registers, as mma() takes them. They must not change until it completes.
template <int kColumns, bool kSigned>
OCTAVO_DEVICE void wgmma(int* sums, const uint4& a, SharedMatrix weights, bool accumulate) {
  OCTAVO_WGMMA(16, 8, "%8", "{%10, %11, %12, %13}, %9", "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
  OCTAVO_WGMMA(32, 16, "%16", "{%18, %19, %20, %21}, %17", "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
  OCTAVO_WGMMA(64, 32, "%32", "{%34, %35, %36, %37}, %33", "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
  OCTAVO_WGMMA(128, 64, "%64", "{%66, %67, %68, %69}, %65", "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
  OCTAVO_WGMMA(256, 128, "%128", "{%130, %131, %132, %133}, %129", "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
}

#define OCTAVO_REALS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define OCTAVO_REALS_8(i) OCTAVO_REALS_4(i), OCTAVO_REALS_4(i + 4)
#define OCTAVO_REALS_32(i) \
  OCTAVO_REALS_8(i), OCTAVO_REALS_8(i + 8), OCTAVO_REALS_8(i + 16), OCTAVO_REALS_8(i + 24)
#define OCTAVO_REALS_64(i) OCTAVO_REALS_32(i), OCTAVO_REALS_32(i + 32)
#define OCTAVO_WGMMA_HALVES(columns, count, flag, operands, ...)                                     \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, " flag                                            \
               ", 0;\n"                                                                              \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" OCTAVO_NAMES_##count \
               "}, " operands "; }"                                                                  \
               : OCTAVO_REALS_##count(0)                                                             \
               : "r"(int{accumulate}), "l"(b.descriptor()), __VA_ARGS__)

/// 64 rows by 16, 64 or 128 columns by 16 halves of depth, with FP32 sums.
template <int kColumns>
OCTAVO_DEVICE void wgmma_halves(float* sums, SharedMatrix a, SharedMatrix b, bool accumulate) {
  if constexpr (kColumns == 16)
    OCTAVO_WGMMA_HALVES(16, 8, "%8", "%10, %9, add, 1, 1, 0, 0", "l"(a.descriptor()));
  if constexpr (kColumns == 64)
    OCTAVO_WGMMA_HALVES(64, 32, "%32", "%34, %33, add, 1, 1, 0, 0", "l"(a.descriptor()));
  if constexpr (kColumns == 128)
    OCTAVO_WGMMA_HALVES(128, 64, "%64", "%66, %65, add, 1, 1, 0, 0", "l"(a.descriptor()));
}

/// The same with `a` in registers, for 16 or 64 columns.
template <int kColumns>
OCTAVO_DEVICE void wgmma_halves(float* sums, const uint4& a, SharedMatrix b, bool accumulate) {
  if constexpr (kColumns == 16)
    OCTAVO_WGMMA_HALVES(16, 8, "%8", "{%10, %11, %12, %13}, %9, add, 1, 1, 0", "r"(a.x), "r"(a.y), "r"(a.z),
                        "r"(a.w));
  if constexpr (kColumns == 64)
    OCTAVO_WGMMA_HALVES(64, 32, "%32", "{%34, %35, %36, %37}, %33, add, 1, 1, 0", "r"(a.x), "r"(a.y),
                        "r"(a.z), "r"(a.w));
}

/// The same with `a` in registers, where a row of `b` is 64 columns at one depth.
OCTAVO_DEVICE void wgmma_halves_transposed(float* sums, const uint4& a, SharedMatrix b,
                                           bool accumulate = true) {
  OCTAVO_WGMMA_HALVES(64, 32, "%32", "{%34, %35, %36, %37}, %33, add, 1, 1, 1", "r"(a.x), "r"(a.y), "r"(a.z),
                      "r"(a.w));
}

}  // namespace octavo::cuda
