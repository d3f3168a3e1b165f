#pragma once

// Vectors of the instruction set's own width. Arithmetic is the compiler's; each instruction set's header
// adds the few operations that the compiler has no word for, as documented in vector_portable.h.

#include <cstdint>

#define OCTAVO_INLINE inline __attribute__((always_inline))
// Arrays of vectors stay in registers only if the loops over them disappear.
#define OCTAVO_UNROLL _Pragma("GCC unroll 16")

namespace octavo::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
constexpr int kLanes = kVectorBytes / 4;

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int32_t __attribute__((vector_size(kVectorBytes)));
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));
using Shorts = int16_t __attribute__((vector_size(kVectorBytes)));
using Bytes = uint8_t __attribute__((vector_size(kVectorBytes)));
using SignedBytes = int8_t __attribute__((vector_size(kVectorBytes)));

struct Zipped {
  Bytes low, high;
};

template <class Vector, class Scalar>
OCTAVO_INLINE Vector splat(Scalar value) {
  return value - Vector{};
}

template <class T>
OCTAVO_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
OCTAVO_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// For scalars and vectors. Both give `b` if either is NaN.
template <class T>
OCTAVO_INLINE T min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
OCTAVO_INLINE T max(T a, T b) {
  return a > b ? a : b;
}

/// Marks the end of a loop that accumulates. If arithmetic reads the sums directly, GCC keeps them in two
/// places all through the loop, and spills.
OCTAVO_INLINE void settle([[maybe_unused]] Ints& sums) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(sums));
#endif
}

OCTAVO_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

}  // namespace
}  // namespace octavo::cpu

#if defined(__AVX512F__)
#include "backends/cpu/simd/vector_avx512.h"
#elif defined(__AVX2__)
#include "backends/cpu/simd/vector_avx2.h"
#else
#include "backends/cpu/simd/vector_portable.h"
#endif
