#pragma once

// Products where an instruction adds four products of bytes to each 32-bit lane.

#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanelVectors = 4;  // Of 32 registers.
#else
constexpr int kPanelVectors = 2;  // Of 16.
#endif

/// Steps [first_step, end_step) of a tile of sums that stays in registers.
template <int kRows, int kVectors>
__attribute__((noinline)) void dot_tile(const Product& product, int64_t first_row, int64_t first_step,
                                        int64_t end_step, const int8_t* ahead, int64_t ahead_step) {
  int32_t* const stored = product.sums + first_row * kSumPitch;
  const int32_t* start = first_step == 0 ? product.initial : stored;
  const uint8_t* sources[kRows];
  Ints sums[kRows][kVectors];
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r, start += first_step == 0 ? 0 : kSumPitch) {
    sources[r] = product.sources[first_row + r];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = load<Ints>(start + v * kLanes);
  }

  const int8_t* packed = product.weights + first_step * kVectors * kVectorBytes;
  for (const int32_t *next = product.offsets + first_step, *end = product.offsets + end_step; next != end;
       ++next) {
    const int64_t offset = *next;
    Ints weights[kVectors];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v, packed += kVectorBytes) weights[v] = load<Ints>(packed);
    if constexpr (kVectors == 4) fetch_ahead(ahead), ahead += ahead_step;
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto input = splat<Ints>(load<int32_t>(sources[r] + offset));
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = dot(sums[r][v], input, weights[v]);
    }
  }

  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v) store(stored + r * kSumPitch + v * kLanes, sums[r][v]);
  }
}

inline void multiply_dot(const Product& product) {
  with_constant_width<kPanelVectors>(product.vectors, [&]<int kVectors>() {
    // The weights of a chunk of steps stay in L1 while the tiles pass over them.
    constexpr int64_t kChunkSteps = (24 << 10) / (kVectors * kVectorBytes);
    const int64_t steps = product.steps, chunks = ceil_div(steps, kChunkSteps);
    const int64_t chunk = ceil_div(steps, chunks), row_share = product.ahead_share / chunks;
    constexpr int kTallest = kVectors == kPanelVectors ? 6 : 8;
    const int64_t ahead_step = ceil_div(kTallest * row_share, chunk);
    const int8_t* ahead = product.ahead;
    for (int64_t first = 0; first < steps; first += chunk) {
      for_each_tile<kTallest>(product.row_count, [&]<int kRows>(int64_t row) {
        dot_tile<kRows, kVectors>(product, row, first, min(first + chunk, steps), ahead, ahead_step);
        ahead += kRows * row_share;
      });
    }
  });
}

constexpr Multiplier kDense{.lanes = kLanes,
                            .panel_vectors = kPanelVectors,
                            .step_bytes = 4,
                            .tile_rows = 1,
                            .block_rows = 48,
                            .takes_signed_input = kDotIsSigned,
                            .multiply = multiply_dot};

}  // namespace
}  // namespace octavo::cpu
