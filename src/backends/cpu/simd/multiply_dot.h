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

/// Steps [first_step, end_step) of a tile of sums that stays in registers.
template <auto kDot, int kRows, int kVectors, class Sink>
__attribute__((noinline)) void dot_tile(const Product& product, const Sink& __restrict sink,
                                        int64_t first_row, int64_t first_step, int64_t end_step,
                                        PacedFetch fetch_weights, PacedFetch fetch_input) {
  const int32_t* start = first_step == 0 ? product.initial : product.sums + first_row * kSumPitch;
  int64_t start_pitch = first_step == 0 ? 0 : kSumPitch;
  // Or GCC works out every address below for both cases, and spills them.
  asm("" : "+r"(start), "+r"(start_pitch));
  const uint8_t* sources[kRows];
  Ints sums[kRows][kVectors];
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) {
    sources[r] = product.sources[first_row + r];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = load<Ints>(start + r * start_pitch + v * kLanes);
  }

  const int8_t* packed = product.weights + first_step * kVectors * kVectorBytes;
  const int32_t *next = product.offsets + first_step, *const end = product.offsets + end_step;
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
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) sink(first_row + r, sums[r]);
}

template <auto kDot, bool kMayFinish>
void multiply_dot(const Product& product) {
  with_constant_width<kPanelVectors>(product.vectors, [&]<int kVectors>() {
    constexpr int kTallest = kVectors == kPanelVectors ? 6 : 8;
    const int64_t steps = product.steps, most = product.chunk_bytes / (kVectors * kVectorBytes);
    const int64_t chunk = steps <= most ? steps : ceil_div(steps, ceil_div(steps, most));
    PacedFetch fetch_weights(product.later_weights, kTallest, steps),
        fetch_input(product.later_input, kTallest, steps);
    int64_t first = 0;
    const auto take_chunk = [&](const auto& sink) {
      const int64_t end = min(first + chunk, steps);
      for_each_tile<kTallest>(product.row_count, [&]<int kRows>(int64_t row) {
        if (end == steps) fetch_for_epilogue(product, row, kRows);
        dot_tile<kDot, kRows, kVectors>(product, sink, row, first, end, fetch_weights, fetch_input);
        fetch_weights.skip(end - first), fetch_input.skip(end - first);
      });
      first = end;
    };
    while (first + (kMayFinish ? chunk : 0) < steps) take_chunk(SumSink{product.sums});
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
