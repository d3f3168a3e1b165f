#pragma once

// Part of vector.h: for AVX-512 with VNNI.

// GCC 12 warns of the deliberately undefined vectors in its own header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace octavo::cpu {
namespace {

OCTAVO_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
OCTAVO_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
OCTAVO_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
OCTAVO_INLINE Floats square_root(Floats a) { return _mm512_sqrt_ps(a); }
constexpr bool kRoundsAnySize = true;
OCTAVO_INLINE Ints round_to_ints(Floats value) { return Ints(_mm512_cvtps_epi32(value)); }

/// A step of Newton's method takes a quarter of the time of a division this wide.
OCTAVO_INLINE Floats quotient(Floats a, Floats b) {
  const Floats rough = _mm512_rcp14_ps(b);
  return a * fma(rough, fma(-b, rough, splat<Floats>(1.0f)), rough);
}

OCTAVO_INLINE Floats rough_quotient(Floats a, Floats b) { return a * _mm512_rcp14_ps(b); }

OCTAVO_INLINE Ints load_signed(const void* from) { return Ints(_mm512_cvtepi8_epi32(load<__m128i>(from))); }
OCTAVO_INLINE Ints load_unsigned(const void* from) { return Ints(_mm512_cvtepu8_epi32(load<__m128i>(from))); }

template <bool kShifts>
OCTAVO_INLINE SignedBytes narrow_blocks(const Ints (&v)[4], Shorts shift) {
  const auto shorts = [&](Ints a, Ints b) {
    const __m512i packed = _mm512_packs_epi32(__m512i(a), __m512i(b));
    return kShifts ? _mm512_adds_epi16(packed, __m512i(shift)) : packed;
  };
  return SignedBytes(_mm512_packs_epi16(shorts(v[0], v[1]), shorts(v[2], v[3])));
}

OCTAVO_INLINE SignedBytes order_blocks(SignedBytes bytes) {
  const Ints order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return SignedBytes(_mm512_permutexvar_epi32(__m512i(order), __m512i(bytes)));
}

OCTAVO_INLINE void store_first(void* to, Bytes value, int64_t count) {
  _mm512_mask_storeu_epi8(to, ~uint64_t{0} >> (kVectorBytes - count), __m512i(value));
}

OCTAVO_INLINE void store_even_lanes(float* to, Floats values) { _mm512_mask_storeu_ps(to, 0x5555, values); }

constexpr int kDotBytes = 4;
constexpr bool kDotIsSigned = false;

OCTAVO_INLINE Ints dot(Ints sums, Ints input, Ints weights) {
  // With the intrinsic, GCC 12 copies each sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(input), "v"(weights));
  return sums;
}

OCTAVO_INLINE Ints dot_shorts(Ints sums, Ints input, Ints weights) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(input), "v"(weights));
  return sums;
}

template <bool kIsSigned>
OCTAVO_INLINE Shorts load_shorts(const void* from) {
  return Shorts(kIsSigned ? _mm512_cvtepi8_epi16(load<__m256i>(from))
                          : _mm512_cvtepu8_epi16(load<__m256i>(from)));
}

OCTAVO_INLINE Shorts narrow_to_shorts(Ints low, Ints high) {
  return Shorts(_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                         _mm512_packs_epi32(__m512i(low), __m512i(high))));
}

OCTAVO_INLINE Zipped zip_bytes(Bytes a, Bytes b) {
  return {Bytes(_mm512_unpacklo_epi8(__m512i(a), __m512i(b))),
          Bytes(_mm512_unpackhi_epi8(__m512i(a), __m512i(b)))};
}

OCTAVO_INLINE Zipped zip_pairs(Bytes a, Bytes b) {
  return {Bytes(_mm512_unpacklo_epi16(__m512i(a), __m512i(b))),
          Bytes(_mm512_unpackhi_epi16(__m512i(a), __m512i(b)))};
}

OCTAVO_INLINE void gather_blocks(Ints (&v)[4]) {
  const auto a = __m512i(v[0]), b = __m512i(v[1]), c = __m512i(v[2]), d = __m512i(v[3]);
  const __m512i low_ab = _mm512_shuffle_i32x4(a, b, 0x44), high_ab = _mm512_shuffle_i32x4(a, b, 0xee);
  const __m512i low_cd = _mm512_shuffle_i32x4(c, d, 0x44), high_cd = _mm512_shuffle_i32x4(c, d, 0xee);
  v[0] = Ints(_mm512_shuffle_i32x4(low_ab, low_cd, 0x88));
  v[1] = Ints(_mm512_shuffle_i32x4(low_ab, low_cd, 0xdd));
  v[2] = Ints(_mm512_shuffle_i32x4(high_ab, high_cd, 0x88));
  v[3] = Ints(_mm512_shuffle_i32x4(high_ab, high_cd, 0xdd));
}

}  // namespace
}  // namespace octavo::cpu
