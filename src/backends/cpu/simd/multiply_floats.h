#pragma once

// Products of floats. They travel in vectors of integers, so that the tiles of multiply_dot.h serve them too.

#include "backends/cpu/simd/multiply_dot.h"

namespace octavo::cpu {
namespace {

OCTAVO_INLINE Ints dot_floats(Ints sums, Ints input, Ints weights) {
#if defined(__FMA__)
  // With casts around an intrinsic, GCC 12 copies each sum to another register and back.
  asm("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(input), "v"(weights));
  return sums;
#elif defined(__aarch64__)
  return Ints(fma(Floats(input), Floats(weights), Floats(sums)));
#else
  // Here fma() would call the C library for each lane.
  return Ints(Floats(input) * Floats(weights) + Floats(sums));
#endif
}

struct FloatFactors : ByteFactors {
  template <int N>
  OCTAVO_INLINE static void add(Ints (&sums)[N], Ints input, const Ints (&weights)[N]) {
    OCTAVO_UNROLL
    for (int v = 0; v < N; ++v) sums[v] = dot_floats(sums[v], input, weights[v]);
  }
};

inline void multiply_depthwise_floats(const Product& shared) {
  const Product product = shared;  // A copy, which the stores cannot change.
  for_each_tile<kPanelVectors / 2 + 1>(product.row_count, [&]<int kRows>(int64_t row) {
    Ints sums[kRows][4]{};
    const int8_t* weights = product.weights;
    const int32_t *next = product.offsets, *const end = next + product.steps;
    do {
      OCTAVO_UNROLL
      for (int v = 0; v < 4; ++v, weights += kVectorBytes) {
        OCTAVO_UNROLL
        for (int r = 0; r < kRows; ++r) {
          sums[r][v] = dot_floats(sums[r][v], load<Ints>(product.sources[row + r] + *next + v * kVectorBytes),
                                  load<Ints>(weights));
        }
      }
    } while (++next != end);
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) SumSink{product.sums}(row + r, sums[r]);
  });
}

consteval Multiplier float_multiplier(int32_t panel_vectors, void (*multiply)(const Product&)) noexcept {
  return {.lanes = kLanes,
          .panel_vectors = panel_vectors,
          .step_elements = 1,
          .tile_rows = 1,
          .block_rows = 48,
          .takes_floats = true,
          .multiply = multiply};
}

constexpr Multiplier kFloatDense =
                         float_multiplier(kPanelVectors, multiply_dot<DotTiles<FloatFactors>, false>),
                     kFloatDepthwise = float_multiplier(4, multiply_depthwise_floats);

}  // namespace
}  // namespace octavo::cpu
