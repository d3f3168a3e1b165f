#pragma once

// The instructions of the portable kernels. Those that a GPU lacks are made of ones that it has.

#include <cstdint>

#define OCTAVO_DEVICE __device__ __forceinline__

namespace octavo::cuda {

OCTAVO_DEVICE int lane_index() { return threadIdx.x % 32; }
/// Through a shuffle, which tells the compiler that the whole warp has one value.
OCTAVO_DEVICE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

/// Lets the next kernel of the stream start its set-up.
OCTAVO_DEVICE void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Until this returns a kernel may read weights, but may neither read nor write activations.
OCTAVO_DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// __syncthreads() for some of a block's warps. `barrier` is from 1 to 15.
OCTAVO_DEVICE void synchronize_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

OCTAVO_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// For data that is read once.
OCTAVO_DEVICE uint4 load_streaming(const void* address) {
  uint4 v;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(address));
  return v;
}

/// Predicated, where the compiler might branch.
OCTAVO_DEVICE void store_if(bool wanted, void* address, const uint4& v) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %0, 0; @wanted st.global.v4.u32 [%1], {%2, %3, %4, %5}; }" ::
          "r"(int{wanted}),
      "l"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w));
}

/// base[index] in two instructions, where the compiler would take the address apart and use five.
OCTAVO_DEVICE float load_float(const float* base, uint32_t index) {
  float value;
  asm volatile("{ .reg .u64 at; mad.wide.u32 at, %2, 4, %1; ld.global.f32 %0, [at]; }"
               : "=f"(value)
               : "l"(base), "r"(index));
  return value;
}

#if __CUDA_ARCH__ >= 800
inline constexpr bool kHasAsyncCopies = true;
#else
inline constexpr bool kHasAsyncCopies = false;
#endif

/// Starts to copy a uint32_t or a uint4 to shared memory, or zeros if `valid` is false.
template <class Unit>
OCTAVO_DEVICE void copy_async(void* shared, const void* global, bool valid) {
#if __CUDA_ARCH__ >= 800
  const uint32_t target = shared_address(shared), bytes = valid ? sizeof(Unit) : 0;
  if constexpr (sizeof(Unit) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(global), "r"(bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(target), "l"(global), "r"(bytes));
  }
#else
  *static_cast<Unit*>(shared) = valid ? *static_cast<const Unit*>(global) : Unit{};
#endif
}

OCTAVO_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but the last kPending of this thread's commits.
template <int kPending>
OCTAVO_DEVICE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// Four 8 x 16-byte matrices, one a register. Each lane gives the address of one row.
OCTAVO_DEVICE uint4 load_matrices(uint32_t row_address) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(row_address)
               : "memory");
  return v;
}

#if __CUDA_ARCH__ >= 800
inline constexpr int kMmaPasses = 1;
#define OCTAVO_MMA(type)                                                        \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])              \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
#else
inline constexpr int kMmaPasses = 2;
#define OCTAVO_MMA_8X8(type, row, left, right)                                               \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(sums[row]), "+r"(sums[row + 1])                                                 \
      : "r"(left), "r"(right))
#define OCTAVO_MMA(type)                                     \
  OCTAVO_MMA_8X8(type, 0, pass ? a.z : a.x, pass ? b1 : b0); \
  OCTAVO_MMA_8X8(type, 2, pass ? a.w : a.y, pass ? b1 : b0)
#endif

/// kMmaPasses of these add the product of 16 x 32 activations and 32 x 8 signed weights to four sums a
/// thread. Turing's second pass waits for its first, so the passes of other products should come between
/// them.
template <bool kSigned>
OCTAVO_DEVICE void mma_pass([[maybe_unused]] int pass, int* sums, const uint4& a, uint32_t b0, uint32_t b1) {
  if constexpr (kSigned) {
    OCTAVO_MMA("s8");
  } else {
    OCTAVO_MMA("u8");
  }
}

#undef OCTAVO_MMA
#undef OCTAVO_MMA_8X8

/// Rounds four floats half to even and saturates them to bytes. From sm_90 that is two instructions.
template <bool kSigned>
OCTAVO_DEVICE uint32_t pack_bytes(float a, float b, float c, float d) {
  const auto shift_in = [](uint32_t word, float low, float high) {
    const int first = __float2int_rn(low), second = __float2int_rn(high);
    if constexpr (kSigned) {
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(second), "r"(first));
    } else {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(second), "r"(first));
    }
    return word;
  };
  return shift_in(shift_in(0, c, d), a, b);
}

OCTAVO_DEVICE uint32_t pack_halves(float low, float high) {
  uint32_t pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
  asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

/// The low or the high half of `pair`.
OCTAVO_DEVICE float unpack_half(uint32_t pair, int index) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(pair >> 16 * index)));
  return value;
}

OCTAVO_DEVICE float load_real(const void* data, bool is_half, int64_t index) {
  return is_half ? unpack_half(static_cast<const uint16_t*>(data)[index], 0)
                 : static_cast<const float*>(data)[index];
}

/// 2^23 plus a small number. Conversion instructions are several times slower.
OCTAVO_DEVICE float biased(int number) { return __int_as_float(0x4b000000 + number); }

/// The same for one unsigned byte of `word`.
OCTAVO_DEVICE float biased_byte(uint32_t word, int index) {
  return __uint_as_float(__dp4a(word, 1u << 8 * index, 0x4b000000u));
}

/// Adds the four products of the bytes of `activations` and the signed bytes of `weights` to `sum`.
template <bool kSigned>
OCTAVO_DEVICE int dot_bytes(uint32_t activations, uint32_t weights, int sum) {
  if constexpr (kSigned) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(activations), "r"(weights));
  } else {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(activations), "r"(weights));
  }
  return sum;
}

OCTAVO_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

OCTAVO_DEVICE float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

OCTAVO_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

OCTAVO_DEVICE uint32_t word_of(const uint4& v, int index) {
  return index == 0 ? v.x : index == 1 ? v.y : index == 2 ? v.z : v.w;
}

template <bool kValue>
struct Flag {
  static constexpr bool value = kValue;
};

/// Calls body(Flag<value>), so that one branch chooses between two compiled forms of a whole loop.
template <class Body>
OCTAVO_DEVICE void with_flag(bool value, const Body& body) {
  if (value) {
    body(Flag<true>{});
  } else {
    body(Flag<false>{});
  }
}

/// `first` in global memory, moved on by `count` times `bytes`. In plain C++ the compiler merges
/// this with the sums that made `first`, and spends up to eight instructions on each address.
template <class T>
OCTAVO_DEVICE T* step_from(T* first, uint32_t count, uint32_t bytes) {
  T* address;
  asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(address) : "r"(count), "r"(bytes), "l"(first));
  __builtin_assume(__isGlobal(address));
  return address;
}

}  // namespace octavo::cuda
