#pragma once

// Products on AVX2 without VNNI. The 16-bit sums of a run fill the registers, and the 32-bit ones are in L1.
// runs.h says why that is exact.

#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

/// One statement, or the compiler would take all the products first, and spill the sums to make room.
OCTAVO_INLINE void add_pair_products(__m256i& sums, __m256i input, __m256i weights) {
  __m256i products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(input), "x"(weights));
}

template <int kRows, int kVectors>
__attribute__((noinline)) void runs_tile(const Product& product, int64_t first_row) {
  int32_t* const stored = product.sums + first_row * kSumPitch;
  const uint8_t* sources[kRows];
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    sources[r] = product.sources[first_row + r];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(stored + r * kSumPitch + v * kLanes, load<Ints>(product.initial + v * kLanes));
  }

  const int8_t* packed = product.weights;
  const uint8_t* lengths = product.run_lengths;
  const auto take_runs = [&](const int32_t* next, const int32_t* end) __attribute__((always_inline)) {
    while (next != end) {
      __m256i sums[kRows][kVectors];
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v, packed += kVectorBytes) {
        OCTAVO_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r][v] = load<__m256i>(packed);
      }
      const int32_t* const run_end = next + *lengths++;
      do {
        const int64_t offset = *next;
        __m256i weights[kVectors];
        OCTAVO_UNROLL
        for (int v = 0; v < kVectors; ++v, packed += kVectorBytes) weights[v] = load<__m256i>(packed);
        OCTAVO_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const auto input =
              __m256i(_mm256_broadcast_ss(reinterpret_cast<const float*>(sources[r] + offset)));
          OCTAVO_UNROLL
          for (int v = 0; v < kVectors; ++v) add_pair_products(sums[r][v], input, weights[v]);
        }
      } while (++next != run_end);
      OCTAVO_UNROLL
      for (int r = 0; r < kRows; ++r) {
        OCTAVO_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          int32_t* const total = stored + r * kSumPitch + v * kLanes;
          store(total, dot(load<Ints>(total), Ints(sums[r][v]), Ints(_mm256_set1_epi16(1))));
        }
      }
    }
  };
  take_runs(product.offsets, product.offsets + product.steps);
  take_runs(product.extra_offsets, product.extra_offsets + product.extra_steps);
}

inline void multiply_runs(const Product& product) {
  with_constant_width<2>(product.vectors, [&]<int kVectors>() {
    for_each_tile<6>(product.row_count,
                     [&]<int kRows>(int64_t row) { runs_tile<kRows, kVectors>(product, row); });
  });
}

constexpr Multiplier kDense{.lanes = kLanes,
                            .panel_vectors = 2,
                            .step_bytes = 4,
                            .tile_rows = 1,
                            .block_rows = 48,
                            .sums_in_runs = true,
                            .multiply = multiply_runs};

}  // namespace
}  // namespace octavo::cpu
