#pragma once

// Products on Arm's i8mm. Its smmla multiplies two pixels by two columns, each of eight bytes, which is twice
// the work of sdot. So a vector holds a square of sums, and a tile has them in rows only at its start and
// end.

#include "backends/cpu/simd/multiply_dot.h"

namespace octavo::cpu {
namespace {

struct SquareTiles {
  static constexpr int kStepElements = 8, kWeightBytes = kStepElements * kLanes;

  template <int kRows, int kVectors, class Sink>
  __attribute__((noinline)) static void run(const uint8_t* const* all_sources, Chunk& chunk, const Sink& sink,
                                            int64_t first_row) {
    // An odd last row is taken twice.
    constexpr int kEvenRows = kRows + kRows % 2;
    const uint8_t* sources[kEvenRows];
    Ints sums[kEvenRows][kVectors];
    OCTAVO_UNROLL
    for (int r = 0; r < kEvenRows; ++r) {
      const int64_t row = first_row + min(r, kRows - 1);
      sources[r] = all_sources[row];
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = load<Ints>(chunk.start + row * chunk.start_pitch + v * kLanes);
    }
    swap_rows_and_squares(sums);

    const int8_t* packed = chunk.weights;
    const int32_t *next = chunk.offsets, *const end = chunk.end;
    PacedFetch fetch_weights = chunk.fetch_weights, fetch_input = chunk.fetch_input;
    do {
      const int64_t offset = *next;
      int8x16_t pairs[kEvenRows / 2];
      OCTAVO_UNROLL
      for (int r = 0; r < kEvenRows; r += 2)
        pairs[r / 2] =
            vcombine_s8(load<int8x8_t>(sources[r] + offset), load<int8x8_t>(sources[r + 1] + offset));
      fetch_weights(), fetch_input();
      OCTAVO_UNROLL
      for (int half = 0; half < 2 * kVectors; ++half, packed += kVectorBytes) {
        const auto weights = load<int8x16_t>(packed);
        OCTAVO_UNROLL
        for (int r = 0; r < kEvenRows; r += 2) {
          Ints& square = sums[r + half % 2][half / 2];
          square = vmmlaq_s32(square, pairs[r / 2], weights);
        }
      }
    } while (++next != end);
    chunk.fetch_weights = fetch_weights, chunk.fetch_input = fetch_input;

    swap_rows_and_squares(sums);
    const Sink own = sink;  // A copy, which the stores cannot change.
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r) own(first_row + r, sums[r]);
  }

 private:
  template <int kRows, int kVectors>
  OCTAVO_INLINE static void swap_rows_and_squares(Ints (&sums)[kRows][kVectors]) {
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; r += 2) {
      OCTAVO_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Ints a = sums[r][v], b = sums[r + 1][v];
        sums[r][v] = __builtin_shufflevector(a, b, 0, 1, 4, 5);
        sums[r + 1][v] = __builtin_shufflevector(a, b, 2, 3, 6, 7);
      }
    }
  }
};

}  // namespace
}  // namespace octavo::cpu
