#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/vector.h"

namespace octavo::cpu {
namespace {

/// Covers `rows` with calls of tile.operator()<height>(first row): tall tiles, then ever shorter ones.
template <int kTallest, class Tile>
OCTAVO_INLINE void for_each_tile(int64_t rows, const Tile& tile, int64_t first = 0) {
  for (; first + kTallest <= rows; first += kTallest) tile.template operator()<kTallest>(first);
  if constexpr (kTallest > 1) for_each_tile<(kTallest > 4 ? 4 : kTallest / 2)>(rows, tile, first);
}

/// Calls body.operator()<vectors>().
template <int kMost, class Body>
OCTAVO_INLINE void with_constant_width(int vectors, const Body& body) {
  if (vectors == kMost) return body.template operator()<kMost>();
  if constexpr (kMost > 1) with_constant_width<kMost - 1>(vectors, body);
}

/// Into the L2 cache.
OCTAVO_INLINE void fetch_ahead(const void* address) { __builtin_prefetch(address, 0, 2); }

inline void copy_pixels(uint8_t* to, int64_t to_step, const uint8_t* from, int64_t from_step, int64_t pixels,
                        int64_t bytes, uint8_t flip) {
  if (to_step == bytes && from_step == bytes) bytes *= pixels, pixels = 1;
  for (int64_t pixel = 0; pixel < pixels; ++pixel, to += to_step, from += from_step) {
    for (int64_t at = 0; at < bytes; at += kVectorBytes) store(to + at, load<Bytes>(from + at) ^ flip);
  }
}

}  // namespace
}  // namespace octavo::cpu
