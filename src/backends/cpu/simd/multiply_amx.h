#pragma once

// Products on AMX. Tiles 0 to 3 hold up to 32 x 32 sums, 4 and 5 the pixels, 6 and 7 the weights.

#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

constexpr int kTileRows = 16, kTileRowBytes = 64, kFetchesPerStep = 8;

// GCC 12's intrinsics take only literal tile numbers, and do not say that they touch memory.
template <int kTile>
OCTAVO_INLINE void load_tile(const void* from, int64_t step) {
  asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(kTile), "r"(from), "r"(step) : "memory");
}

template <int kTile>
OCTAVO_INLINE void store_tile(void* to, int64_t step) {
  asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(kTile), "r"(to), "r"(step) : "memory");
}

template <int kSums, int kInput, int kWeights>
OCTAVO_INLINE void multiply_tiles() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kInput), "i"(kWeights));
}

inline void configure_tiles() {
  struct alignas(64) Configuration {
    uint8_t palette, reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };
  static constexpr Configuration kFullTiles{
      1, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
  asm volatile("ldtilecfg %0" : : "m"(kFullTiles));
}

/// Tiles in use would add 8 KiB to each switch of threads, and keep the core out of deep sleep.
inline void release_tiles() { asm volatile("tilerelease"); }

template <bool kTall, bool kWide>
OCTAVO_INLINE void amx_block(const Product& product, int64_t first_row, PacedFetch& fetch_weights,
                             PacedFetch& fetch_input) {
  constexpr int64_t kWeightStep = (kWide ? 2 : 1) * kTileRowBytes, kSumStep = kSumPitch * sizeof(int32_t);

  const uint8_t* upper = product.sources[first_row];
  const uint8_t* lower = product.sources[first_row + (kTall ? kTileRows : 0)];
  const int64_t source_step = product.source_step;

  load_tile<0>(product.initial, 0);
  if (kWide) load_tile<1>(product.initial + kLanes, 0);
  if (kTall) load_tile<2>(product.initial, 0);
  if (kTall && kWide) load_tile<3>(product.initial + kLanes, 0);

  const int8_t* weights = product.weights;
  for (const int32_t *next = product.offsets, *end = next + product.steps; next != end; ++next) {
    const int64_t offset = *next;
    load_tile<4>(upper + offset, source_step);
    load_tile<6>(weights, kWeightStep);
    multiply_tiles<0, 4, 6>();
    if (kWide) load_tile<7>(weights + kTileRowBytes, kWeightStep), multiply_tiles<1, 4, 7>();
    if (kTall) load_tile<5>(lower + offset, source_step), multiply_tiles<2, 5, 6>();
    if (kTall && kWide) multiply_tiles<3, 5, 7>();
    weights += kTileRows * kWeightStep;
    OCTAVO_UNROLL
    for (int i = 0; i < kFetchesPerStep; ++i) fetch_weights(), fetch_input();
  }
  fetch_for_epilogue(product, first_row, kTall ? 2 * kTileRows : kTileRows);

  int32_t* sums = product.sums + first_row * kSumPitch;
  store_tile<0>(sums, kSumStep);
  if (kWide) store_tile<1>(sums + kLanes, kSumStep);
  if (kTall) store_tile<2>(sums + kTileRows * kSumPitch, kSumStep);
  if (kTall && kWide) store_tile<3>(sums + kTileRows * kSumPitch + kLanes, kSumStep);
}

inline void multiply_amx(const Product& product) {
  const int64_t calls = product.steps * kFetchesPerStep;
  PacedFetch fetch_weights(product.later_weights, 2 * kTileRows, calls),
      fetch_input(product.later_input, 2 * kTileRows, calls);
  with_constant_width<2>(product.vectors, [&]<int kVectors>() {
    for_each_tile<2>(ceil_div(product.row_count, kTileRows), [&]<int kTiles>(int64_t tile) {
      amx_block<kTiles == 2, kVectors == 2>(product, tile * kTileRows, fetch_weights, fetch_input);
    });
  });
}

constexpr Multiplier kAmxDense{.lanes = kLanes,
                               .panel_vectors = 2,
                               .step_elements = kTileRowBytes,
                               .tile_rows = kTileRows,
                               .block_rows = 64,
                               .multiply = multiply_amx,
                               .begin = configure_tiles,
                               .end = release_tiles};

}  // namespace
}  // namespace octavo::cpu
