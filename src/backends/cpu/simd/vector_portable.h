#pragma once

// Part of vector.h: for any CPU, Arm among them, and the meaning of each operation.

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace octavo::cpu {
namespace {

/// a * b + c, rounded once.
OCTAVO_INLINE Floats fma(Floats a, Floats b, Floats c) {
#if defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return Floats{__builtin_fmaf(a[0], b[0], c[0]), __builtin_fmaf(a[1], b[1], c[1]),
                __builtin_fmaf(a[2], b[2], c[2]), __builtin_fmaf(a[3], b[3], c[3])};
#endif
}

/// To the last bit or two, for a normal divisor.
OCTAVO_INLINE Floats quotient(Floats a, Floats b) { return a / b; }

/// To 14 bits.
OCTAVO_INLINE Floats rough_quotient(Floats a, Floats b) { return a / b; }

OCTAVO_INLINE Floats square_root(Floats a) {
  for (int i = 0; i < kLanes; ++i) a[i] = __builtin_sqrtf(a[i]);
  return a;
}

/// Whether round_to_ints() takes values up to 2^30.
constexpr bool kRoundsAnySize = false;

/// Rounds half to even. The value is below 2^22; one far below zero may give any integer that is so too.
OCTAVO_INLINE Ints round_to_ints(Floats value) {
  const auto shift = splat<Floats>(0x1.8p23f);
  return Ints(Words(max(value, splat<Floats>(-0x1p22f)) + shift) - Words(shift));
}

/// One byte into each lane.
OCTAVO_INLINE Ints load_signed(const void* from) {
  using Narrow = int8_t __attribute__((vector_size(kLanes)));
  return __builtin_convertvector(load<Narrow>(from), Ints);
}

OCTAVO_INLINE Ints load_unsigned(const void* from) { return load_signed(from) & 0xff; }

/// The lanes of four vectors, in the order of gather_blocks(), saturated to bytes. A small shift that is the
/// same for all is added first; it is 0 unless kShifts.
template <bool kShifts>
OCTAVO_INLINE SignedBytes narrow_blocks(const Ints (&v)[4], Shorts shift) {
  using Narrow = int8_t __attribute__((vector_size(kLanes)));
  Narrow parts[4];
  OCTAVO_UNROLL
  for (int i = 0; i < 4; ++i)
    parts[i] =
        __builtin_convertvector(min(max(v[i] + shift[0], splat<Ints>(-128)), splat<Ints>(127)), Narrow);
  return load<SignedBytes>(parts);
}

/// Turns the result of narrow_blocks() into the lanes of its first vector, then those of its second, and so
/// on.
OCTAVO_INLINE SignedBytes order_blocks(SignedBytes bytes) { return bytes; }

/// Stores the first `count` bytes, from one to all.
OCTAVO_INLINE void store_first(void* to, Bytes value, int64_t count) { __builtin_memcpy(to, &value, count); }

/// The bytes in a lane of dot()'s operands: four, or two that take 16 bits each.
constexpr int kDotBytes = 4;

#if defined(__ARM_FEATURE_DOTPROD)
constexpr bool kDotIsSigned = true;

OCTAVO_INLINE Ints dot(Ints sums, Ints input, Ints weights) {
  return vdotq_s32(sums, int8x16_t(input), int8x16_t(weights));
}
#else
constexpr bool kDotIsSigned = false;

/// Adds to each lane the products of its input bytes with its signed weights.
OCTAVO_INLINE Ints dot(Ints sums, Ints input, Ints weights) {
  using Halves = uint16_t __attribute__((vector_size(kVectorBytes)));
  const auto add_halves = [](Shorts products) {
    return (Ints(Words(products) << 16) >> 16) + (Ints(products) >> 16);
  };
  const Shorts even = Shorts(Halves(input) & 0xff) * (Shorts(Halves(weights) << 8) >> 8);
  const Shorts odd = Shorts(Halves(input) >> 8) * (Shorts(weights) >> 8);
  return Ints(Words(sums) + Words(add_halves(even) + add_halves(odd)));
}
#endif

/// Alternates the bytes, or the pairs of bytes, of `a` and `b`, within each 16 bytes.
OCTAVO_INLINE Zipped zip_bytes(Bytes a, Bytes b) {
  return {__builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
          __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)};
}

OCTAVO_INLINE Zipped zip_pairs(Bytes a, Bytes b) {
  return {__builtin_shufflevector(a, b, 0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23),
          __builtin_shufflevector(a, b, 8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31)};
}

/// Orders four vectors as the first 16 bytes of each, then the second 16 bytes of each, and so on.
OCTAVO_INLINE void gather_blocks(Ints (&)[4]) {}

}  // namespace
}  // namespace octavo::cpu
