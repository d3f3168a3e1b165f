#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/vector.h"

namespace octavo::cpu {
namespace {

/// Covers `rows` with calls of tile.operator()<height>(first row): tall tiles, then ever shorter ones.
template <int kTallest, class Tile>
OCTAVO_INLINE void for_each_tile(int64_t rows, const Tile& tile, int64_t first = 0) {
  // One or two rows left over would wait for their weights, so the last tall tile shares its rows with them.
  const auto leaves_too_few = [](int64_t left) { return kTallest >= 6 && (left == 1 || left == 2); };
  for (; first + kTallest <= rows && !leaves_too_few(rows - first - kTallest); first += kTallest)
    tile.template operator()<kTallest>(first);
  if constexpr (kTallest > 1) for_each_tile<(kTallest > 4 ? 4 : kTallest - 1)>(rows, tile, first);
}

/// Calls body.operator()<vectors>().
template <int kMost, class Body>
OCTAVO_INLINE void with_constant_width(int vectors, const Body& body) {
  if (vectors == kMost) return body.template operator()<kMost>();
  if constexpr (kMost > 1) with_constant_width<kMost - 1>(vectors, body);
}

constexpr int kCacheLine = 64;

/// A tile's share of the epilogue's memory. Its rows are too far apart for the hardware to foresee.
OCTAVO_INLINE void fetch_for_epilogue(const Product& product, int64_t first_row, int rows) {
  const auto fetch = [&](const Fetch& what, auto fetch_line) __attribute__((always_inline)) {
    for (int64_t at = 0; at < what.bytes; at += kCacheLine) {
      const char* line = static_cast<const char*>(what.first) + first_row * what.step + at;
      OCTAVO_UNROLL
      for (int r = 0; r < rows; ++r, line += what.step) fetch_line(line);
    }
  };
  fetch(product.operand, [](const void* line) { __builtin_prefetch(line); });
  fetch(product.output, [](const void* line) { __builtin_prefetch(line, 1); });
}

/// Fetches a stretch of memory at an even pace, so that its misses never fill the queue and stall the loop.
class PacedFetch {
 public:
  /// Covers the share of `rows` rows in `calls` calls, or as much of it as a line a call can.
  OCTAVO_INLINE PacedFetch(const Fetch& what, int64_t rows, int64_t calls)
      : next_(static_cast<const char*>(what.first)),
        step_(min<int64_t>(static_cast<int64_t>(static_cast<float>(what.bytes * rows) / calls + 0.9f),
                           kCacheLine)) {}

  /// Into the L2 cache.
  OCTAVO_INLINE void operator()() { __builtin_prefetch(next_, 0, 2), next_ += step_; }

  /// Four calls in two fetches, which skip no line if it is_slow().
  OCTAVO_INLINE void four_times() {
    __builtin_prefetch(next_, 0, 2), __builtin_prefetch(next_ + 2 * step_, 0, 2);
    next_ += 4 * step_;
  }
  OCTAVO_INLINE bool is_slow() const { return 2 * step_ <= kCacheLine; }

 private:
  const char* next_;
  int64_t step_;
};

inline void copy_pixels(uint8_t* to, int64_t to_step, const uint8_t* from, int64_t from_step, int64_t pixels,
                        int64_t bytes, uint8_t lift) {
  if (to_step == bytes && from_step == bytes) bytes *= pixels, pixels = 1;
  if (bytes < 4) {
    using Quad = uint8_t __attribute__((vector_size(4)));
    using Quads = uint8_t __attribute__((vector_size(16)));
    for (; to_step == 3 && from_step == 4 && pixels >= 4; pixels -= 4, to += 12, from += 16) {
      const auto four = load<Quads>(from);
      store(to,
            __builtin_shufflevector(four, four, 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 3, 7, 11, 15) + lift);
    }
    for (const uint8_t* end = from + pixels * from_step; from != end; to += to_step, from += from_step)
      store(to, load<Quad>(from) + lift);
    return;
  }
  for (int64_t pixel = 0; pixel < pixels; ++pixel, to += to_step, from += from_step) {
    for (int64_t at = 0; at < bytes; at += kVectorBytes) store(to + at, load<Bytes>(from + at) + lift);
  }
}

}  // namespace
}  // namespace octavo::cpu
