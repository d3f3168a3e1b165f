#pragma once

// Products on AVX2 without VNNI. The 16-bit sums of a run fill the registers, and the 32-bit ones are in L1.
// runs.h says why that is exact.

#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

// One statement each, or the compiler would take all the products first, and spill the sums to make room.
OCTAVO_INLINE void add_pair_products(__m256i (&sums)[1], __m256i input, const __m256i (&weights)[1]) {
  asm("vpmaddubsw %2, %1, %1; vpaddw %1, %0, %0" : "+x"(sums[0]), "+x"(input) : "x"(weights[0]));
}

OCTAVO_INLINE void add_pair_products(__m256i (&sums)[2], __m256i input, const __m256i (&weights)[2]) {
  __m256i products;
  asm("vpmaddubsw %4, %2, %3; vpmaddubsw %5, %2, %2; vpaddw %3, %0, %0; vpaddw %2, %1, %1"
      : "+x"(sums[0]), "+x"(sums[1]), "+x"(input), "=&x"(products)
      : "x"(weights[0]), "x"(weights[1]));
}

template <int kRows, int kVectors>
class RunsTile {
 public:
  OCTAVO_INLINE RunsTile(const Product& product, int64_t first_row, PacedFetch& fetch)
      : totals_(product.sums + first_row * kSumPitch),
        packed_(product.weights),
        lengths_(product.run_lengths),
        fetch_(fetch) {
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) sources_[r] = product.sources[first_row + r];
  }

  OCTAVO_INLINE void multiply(const Product& product) {
    const int32_t* next = product.offsets;
    take_run(next, product.initial, 0);
    for (const int32_t* end = product.offsets + product.steps; next != end;)
      take_run(next, totals_, kSumPitch);
    next = product.extra_offsets;
    for (const int32_t* end = next + product.extra_steps; next != end;) take_run(next, totals_, kSumPitch);
  }

 private:
  OCTAVO_INLINE void take_run(const int32_t*& next, const int32_t* before, int64_t before_pitch) {
    __m256i sums[kRows][kVectors];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v, packed_ += kVectorBytes) {
      OCTAVO_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = load<__m256i>(packed_);
    }
    fetch_();
    const int32_t* const end = next + *lengths_++;
    do {
      const int64_t offset = *next;
      __m256i weights[kVectors];
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v, packed_ += kVectorBytes) weights[v] = load<__m256i>(packed_);
      OCTAVO_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const auto input = __m256i(splat<Ints>(load<int32_t>(sources_[r] + offset)));
        add_pair_products(sums[r], input, weights);
      }
    } while (++next != end);

    // Or the compiler keeps a second copy of the totals on the stack.
    asm volatile("" ::: "memory");
    const auto ones = load<Ints>(kOnes);
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) {
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        store(totals_ + r * kSumPitch + v * kLanes,
              dot(load<Ints>(before + r * before_pitch + v * kLanes), Ints(sums[r][v]), ones));
      }
    }
  }

  static constexpr int16_t kOnes[16]{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

  const uint8_t* sources_[kRows];
  int32_t* totals_;
  const int8_t* packed_;
  const uint8_t* lengths_;
  PacedFetch& fetch_;
};

template <int kRows, int kVectors>
__attribute__((noinline)) void runs_tile(const Product& product, int64_t first_row, PacedFetch& fetch) {
  RunsTile<kRows, kVectors>(product, first_row, fetch).multiply(product);
}

inline void multiply_runs(const Product& product) {
  PacedFetch fetch(product.later_weights, 6, product.run_count);
  with_constant_width<2>(product.vectors, [&]<int kVectors>() {
    for_each_tile<6>(product.row_count, [&]<int kRows>(int64_t row) {
      fetch_for_epilogue(product, row, kRows);
      runs_tile<kRows, kVectors>(product, row, fetch);
    });
  });
}

constexpr Multiplier kRunsDense{.lanes = kLanes,
                                .panel_vectors = 2,
                                .step_elements = 4,
                                .tile_rows = 1,
                                .block_rows = 48,
                                .sums_in_runs = true,
                                .multiply = multiply_runs};

}  // namespace
}  // namespace octavo::cpu
