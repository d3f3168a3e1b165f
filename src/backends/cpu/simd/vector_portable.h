#pragma once

// Part of vector.h: for any CPU, and the meaning of each operation.

namespace octavo::cpu {
namespace {

/// a * b + c, rounded once.
OCTAVO_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return Floats{__builtin_fmaf(a[0], b[0], c[0]), __builtin_fmaf(a[1], b[1], c[1]),
                __builtin_fmaf(a[2], b[2], c[2]), __builtin_fmaf(a[3], b[3], c[3])};
}

/// Rounds half to even. The magnitude is below 2^22.
OCTAVO_INLINE Ints round_to_ints(Floats value) {
  const auto shift = splat<Floats>(0x1.8p23f);
  return Ints(Words(value + shift) - Words(shift));
}

/// One byte into each lane.
OCTAVO_INLINE Ints load_signed(const void* from) {
  using Narrow = int8_t __attribute__((vector_size(kLanes)));
  return __builtin_convertvector(load<Narrow>(from), Ints);
}

OCTAVO_INLINE Ints load_unsigned(const void* from) { return load_signed(from) & 0xff; }

/// The lanes of four vectors in order, each within [-128, 127], as bytes.
OCTAVO_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
  using Narrow = uint8_t __attribute__((vector_size(kLanes)));
  const Narrow parts[]{__builtin_convertvector(a, Narrow), __builtin_convertvector(b, Narrow),
                       __builtin_convertvector(c, Narrow), __builtin_convertvector(d, Narrow)};
  return load<Bytes>(parts);
}

/// Stores the first `count` bytes, which may be all.
OCTAVO_INLINE void store_first(void* to, Bytes value, int64_t count) { __builtin_memcpy(to, &value, count); }

}  // namespace
}  // namespace octavo::cpu
