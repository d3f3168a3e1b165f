#pragma once

// Products where an instruction adds the products of four bytes, or of two halves, to each 32-bit lane.

#include "backends/cpu/simd/sink.h"
#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanelVectors = 4;  // Of 32 registers.
#else
constexpr int kPanelVectors = 2;  // Of 16.
#endif

/// Some steps of a product, and where its tiles find the sums to start from.
struct Chunk {
  const int32_t *offsets, *end;
  const int8_t* weights;
  const int32_t* start;
  int64_t start_pitch;
  PacedFetch fetch_weights, fetch_input;
};

/// A tile of sums that stays in registers.
template <auto kDot, int kRows, int kVectors, class Sink>
__attribute__((noinline)) void dot_tile(const uint8_t* const* all_sources, Chunk& chunk, const Sink& sink,
                                        int64_t first_row) {
  const uint8_t* sources[kRows];
  Ints sums[kRows][kVectors];
  const int32_t* start = chunk.start + first_row * chunk.start_pitch;
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r, start += chunk.start_pitch) {
    // Or GCC works out every address in a register of its own, and spills them.
    asm("" : "+r"(start));
    sources[r] = all_sources[first_row + r];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = load<Ints>(start + v * kLanes);
  }

  const int8_t* packed = chunk.weights;
  const int32_t *next = chunk.offsets, *const end = chunk.end;
  PacedFetch fetch_weights = chunk.fetch_weights, fetch_input = chunk.fetch_input;
  // Given a loop that might not run, GCC keeps a second copy of the sums on the stack.
  do {
    const int64_t offset = *next;
    Ints weights[kVectors];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v, packed += kVectorBytes) weights[v] = load<Ints>(packed);
    if constexpr (kVectors == 4) fetch_weights(), fetch_input();
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto input = splat<Ints>(load<int32_t>(sources[r] + offset));
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = kDot(sums[r][v], input, weights[v]);
    }
  } while (++next != end);

  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v) settle(sums[r][v]);
  }
  chunk.fetch_weights = fetch_weights, chunk.fetch_input = fetch_input;
  const Sink own = sink;  // A copy, which the stores cannot change.
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) own(first_row + r, sums[r]);
}

template <auto kDot, bool kMayFinish>
void multiply_dot(const Product& product) {
  with_constant_width<kPanelVectors>(product.vectors, [&]<int kVectors>() {
    constexpr int kTallest = kVectors == kPanelVectors ? 6 : 8;
    const int64_t steps = product.steps, most = product.chunk_bytes / (kVectors * kVectorBytes);
    const int64_t length = steps <= most ? steps : ceil_div(steps, ceil_div(steps, most));
    Chunk chunk{.start = product.initial,
                .fetch_weights = PacedFetch(product.later_weights, kTallest, steps),
                .fetch_input = PacedFetch(product.later_input, kTallest, steps)};
    int64_t first = 0;
    const auto take_chunk = [&](const auto& sink) {
      const int64_t end = min(first + length, steps);
      chunk.offsets = product.offsets + first, chunk.end = product.offsets + end;
      chunk.weights = product.weights + first * kVectors * kVectorBytes;
      for_each_tile<kTallest>(product.row_count, [&]<int kRows>(int64_t row) {
        if (end == steps) fetch_for_epilogue(product, row, kRows);
        dot_tile<kDot, kRows, kVectors>(product.sources, chunk, sink, row);
      });
      chunk.start = product.sums, chunk.start_pitch = kSumPitch;
    };
    for (; first + (kMayFinish ? length : 0) < steps; first += length) take_chunk(SumSink{product.sums});
    if constexpr (kMayFinish) with_sink(product, take_chunk);
  });
}

template <auto kDot, bool kMayFinish = true>
consteval Multiplier dot_multiplier() {
  return {.lanes = kLanes,
          .panel_vectors = kPanelVectors,
          .step_bytes = 4,
          .tile_rows = 1,
          .block_rows = 48,
          .takes_signed_input = kDotIsSigned,
          .multiply = multiply_dot<kDot, kMayFinish>,
          .can_finish = kMayFinish ? sink_can_finish : nullptr};
}

}  // namespace
}  // namespace octavo::cpu
