#pragma once

// Part of vector.h: for AVX2, with or without AVX-VNNI.

#include <immintrin.h>

namespace octavo::cpu {
namespace {

OCTAVO_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
OCTAVO_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
OCTAVO_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
OCTAVO_INLINE Floats quotient(Floats a, Floats b) { return a / b; }
OCTAVO_INLINE Floats rough_quotient(Floats a, Floats b) { return a / b; }
OCTAVO_INLINE Floats square_root(Floats a) { return _mm256_sqrt_ps(a); }
constexpr bool kRoundsAnySize = true;
OCTAVO_INLINE Ints round_to_ints(Floats value) { return Ints(_mm256_cvtps_epi32(value)); }

OCTAVO_INLINE Ints load_signed(const void* from) { return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))); }
OCTAVO_INLINE Ints load_unsigned(const void* from) {
  return Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

template <bool kShifts>
OCTAVO_INLINE SignedBytes narrow_blocks(const Ints (&v)[4], Shorts shift) {
  const auto shorts = [&](Ints a, Ints b) {
    const __m256i packed = _mm256_packs_epi32(__m256i(a), __m256i(b));
    return kShifts ? _mm256_adds_epi16(packed, __m256i(shift)) : packed;
  };
  return SignedBytes(_mm256_packs_epi16(shorts(v[0], v[1]), shorts(v[2], v[3])));
}

OCTAVO_INLINE SignedBytes order_blocks(SignedBytes bytes) {
  return SignedBytes(_mm256_permutevar8x32_epi32(__m256i(bytes), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

OCTAVO_INLINE void store_first(void* to, Bytes value, int64_t count) {
  if (count == kVectorBytes) return store(to, value);
  auto* next = static_cast<uint8_t*>(to);
  __m128i rest = _mm256_castsi256_si128(__m256i(value));
  if (count & 16) {
    store(next, rest);
    next += 16, rest = _mm256_extracti128_si256(__m256i(value), 1);
  }
  if (count & 8) {
    _mm_storeu_si64(next, rest);
    next += 8, rest = _mm_srli_si128(rest, 8);
  }
  if ((count & 7) == 0) return;
  auto last = static_cast<uint64_t>(_mm_cvtsi128_si64(rest));
  if (count & 4) store(next, static_cast<uint32_t>(last)), next += 4, last >>= 32;
  if (count & 2) store(next, static_cast<uint16_t>(last)), next += 2, last >>= 16;
  if (count & 1) *next = static_cast<uint8_t>(last);
}

OCTAVO_INLINE void store_even_lanes(float* to, Floats values) {
  // A masked store is slow on AMD's cores.
  OCTAVO_UNROLL
  for (int i = 0; i < kLanes; i += 2) to[i] = values[i];
}

constexpr bool kDotIsSigned = false;

#if defined(__AVXVNNI__)
constexpr int kDotBytes = 4;

OCTAVO_INLINE Ints dot(Ints sums, Ints input, Ints weights) {
  // With the intrinsic, GCC 12 copies each sum to another register and back.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(input), "x"(weights));
  return sums;
}

OCTAVO_INLINE Ints dot_shorts(Ints sums, Ints input, Ints weights) {
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(input), "x"(weights));
  return sums;
}
#else
constexpr int kDotBytes = 2;

OCTAVO_INLINE Ints dot(Ints sums, Ints input, Ints weights) {
  return Ints(_mm256_add_epi32(__m256i(sums), _mm256_madd_epi16(__m256i(input), __m256i(weights))));
}

OCTAVO_INLINE Ints dot_shorts(Ints sums, Ints input, Ints weights) {
  // One statement, or the compiler would take all the products first, and spill the sums to make room.
  Ints products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(input), "x"(weights));
  return sums;
}
#endif

template <bool kIsSigned>
OCTAVO_INLINE Shorts load_shorts(const void* from) {
  return Shorts(kIsSigned ? _mm256_cvtepi8_epi16(load<__m128i>(from))
                          : _mm256_cvtepu8_epi16(load<__m128i>(from)));
}

OCTAVO_INLINE Shorts narrow_to_shorts(Ints low, Ints high) {
  return Shorts(_mm256_permute4x64_epi64(_mm256_packs_epi32(__m256i(low), __m256i(high)), 0xd8));
}

OCTAVO_INLINE Zipped zip_bytes(Bytes a, Bytes b) {
  return {Bytes(_mm256_unpacklo_epi8(__m256i(a), __m256i(b))),
          Bytes(_mm256_unpackhi_epi8(__m256i(a), __m256i(b)))};
}

OCTAVO_INLINE Zipped zip_pairs(Bytes a, Bytes b) {
  return {Bytes(_mm256_unpacklo_epi16(__m256i(a), __m256i(b))),
          Bytes(_mm256_unpackhi_epi16(__m256i(a), __m256i(b)))};
}

OCTAVO_INLINE void gather_blocks(Ints (&v)[4]) {
  const auto a = __m256i(v[0]), b = __m256i(v[1]), c = __m256i(v[2]), d = __m256i(v[3]);
  v[0] = Ints(_mm256_permute2x128_si256(a, b, 0x20));
  v[1] = Ints(_mm256_permute2x128_si256(c, d, 0x20));
  v[2] = Ints(_mm256_permute2x128_si256(a, b, 0x31));
  v[3] = Ints(_mm256_permute2x128_si256(c, d, 0x31));
}

}  // namespace
}  // namespace octavo::cpu
