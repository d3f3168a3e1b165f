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
OCTAVO_INLINE Ints round_to_ints(Floats value) { return Ints(_mm512_cvtps_epi32(value)); }

OCTAVO_INLINE Ints load_signed(const void* from) { return Ints(_mm512_cvtepi8_epi32(load<__m128i>(from))); }
OCTAVO_INLINE Ints load_unsigned(const void* from) { return Ints(_mm512_cvtepu8_epi32(load<__m128i>(from))); }

OCTAVO_INLINE Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
  const __m512i quarters = _mm512_packs_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)),
                                              _mm512_packs_epi32(__m512i(c), __m512i(d)));
  const Ints order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return Bytes(_mm512_permutexvar_epi32(__m512i(order), quarters));
}

OCTAVO_INLINE void store_first(void* to, Bytes value, int64_t count) {
  if (count == kVectorBytes) return store(to, value);
  _mm512_mask_storeu_epi8(to, (uint64_t{1} << count) - 1, __m512i(value));
}

}  // namespace
}  // namespace octavo::cpu
