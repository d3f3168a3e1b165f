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

/// How a tile loads a vector of weights, and adds its products to a row of sums.
struct ByteFactors {
  static constexpr int kWeightBytes = kVectorBytes;
  OCTAVO_INLINE static Ints load_weights(const int8_t* from) { return load<Ints>(from); }

  template <int N>
  OCTAVO_INLINE static void add(Ints (&sums)[N], Ints input, const Ints (&weights)[N]) {
    OCTAVO_UNROLL
    for (int v = 0; v < N; ++v) sums[v] = dot(sums[v], input, weights[v]);
  }
};

#if defined(__AVX2__)
struct ShortFactors : ByteFactors {
  template <int N>
  OCTAVO_INLINE static void add(Ints (&sums)[N], Ints input, const Ints (&weights)[N]) {
    if constexpr (N == 2 && kDotBytes == 2) {
      // The second product takes the input's register, which leaves the compiler no sum to move about.
      Ints first;
      asm("vpmaddwd %4, %2, %3; vpmaddwd %5, %2, %2; vpaddd %3, %0, %0; vpaddd %2, %1, %1"
          : "+x"(sums[0]), "+x"(sums[1]), "+&x"(input), "=&x"(first)
          : "x"(weights[0]), "x"(weights[1]));
    } else {
      OCTAVO_UNROLL
      for (int v = 0; v < N; ++v) sums[v] = dot_shorts(sums[v], input, weights[v]);
    }
  }
};
#endif

/// Some steps of a product, and where its tiles find the sums to start from.
struct Chunk {
  const int32_t *offsets, *end;
  const int8_t* weights;
  const int32_t* start;
  int64_t start_pitch;
  PacedFetch fetch_weights, fetch_input;
  /// Whether the tallest tiles take four steps at a time.
  bool unrolls;
  /// If not 0, those tiles fetch for the epilogue themselves: a row each time that they have taken so many
  /// steps, `lead` rows ahead. All the lines of a tile of floats at once would fill the queue of misses.
  int64_t steps_per_fetch, lead;
  const Product* product;
};

/// Where two threads share a core's decoder, the time of an AVX-512 tile is its count of instructions.
constexpr bool kUnrollsTiles = kLanes == 16;

constexpr int tallest_tile(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

/// A tile of sums that stays in registers.
template <class Factors, int kRows, int kVectors, bool kIsUnrolled, class Sink>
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
  const auto take_step = [&](int64_t offset) __attribute__((always_inline)) {
    Ints weights[kVectors];
    OCTAVO_UNROLL
    for (int v = 0; v < kVectors; ++v, packed += Factors::kWeightBytes)
      weights[v] = Factors::load_weights(packed);
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r)
      Factors::add(sums[r], splat<Ints>(load<int32_t>(sources[r] + offset)), weights);
  };
  // Given a loop that might not run, GCC keeps a second copy of the sums on the stack.
  if constexpr (kIsUnrolled) {
    int64_t rows_left = chunk.steps_per_fetch > 0 ? kRows : 0;
    do {
      if (rows_left > 0) fetch_for_epilogue(*chunk.product, first_row + chunk.lead + kRows - rows_left--, 1);
      const int32_t* const stop = rows_left > 0 ? next + chunk.steps_per_fetch : end;
      do {
        take_step(next[0]), take_step(next[1]), take_step(next[2]), take_step(next[3]);
        fetch_weights.four_times(), fetch_input.four_times();
      } while ((next += 4) != stop);
    } while (rows_left > 0);
  } else {
    do {
      take_step(*next);
      if constexpr (kVectors == 4 || (kVectors > 1 && kUnrollsTiles) || Factors::kWeightBytes < kVectorBytes)
        fetch_weights();
      if constexpr (kVectors == 4) fetch_input();
    } while (++next != end);
  }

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

/// A kind of tile, as multiply_dot takes it. `kWeightBytes` are those of one vector of columns in one step.
template <class Factors>
struct DotTiles {
  static constexpr int kStepElements = Factors::kWeightBytes / kLanes, kWeightBytes = Factors::kWeightBytes;

  template <int kRows, int kVectors, class Sink>
  OCTAVO_INLINE static void run(const uint8_t* const* sources, Chunk& chunk, const Sink& sink,
                                int64_t first_row) {
    if constexpr (kUnrollsTiles && kRows == tallest_tile(kVectors)) {
      if (chunk.unrolls) return dot_tile<Factors, kRows, kVectors, true>(sources, chunk, sink, first_row);
    }
    dot_tile<Factors, kRows, kVectors, false>(sources, chunk, sink, first_row);
  }
};

template <class Tiles, bool kMayFinish>
void multiply_dot(const Product& product) {
  with_constant_width<kPanelVectors>(product.vectors, [&]<int kVectors>() {
    constexpr int kTallest = tallest_tile(kVectors);
    const int64_t steps = product.steps, most = product.chunk_bytes / (kVectors * Tiles::kWeightBytes);
    // A multiple of four, for the unrolled tiles.
    const int64_t length =
        steps <= most ? steps : round_up(ceil_div(steps, ceil_div(steps, most)), int64_t{4});
    Chunk chunk{.start = product.initial,
                .fetch_weights = PacedFetch(product.later_weights, kTallest, steps),
                .fetch_input = PacedFetch(product.later_input, kTallest, steps)};
    chunk.unrolls =
        kUnrollsTiles && steps % 4 == 0 && chunk.fetch_weights.is_slow() && chunk.fetch_input.is_slow();
    // A short tile would end before its residual came.
    chunk.lead = kUnrollsTiles && product.epilogue && steps <= 64 ? 2 * kTallest : 0;
    chunk.product = &product;
    int64_t first = 0;
    const auto take_chunk = [&](const auto& sink) {
      const int64_t end = min(first + length, steps);
      chunk.offsets = product.offsets + first, chunk.end = product.offsets + end;
      chunk.weights = product.weights + first * kVectors * Tiles::kWeightBytes;
      if (end == steps && chunk.unrolls && product.output.bytes + product.operand.bytes > kCacheLine)
        chunk.steps_per_fetch = (end - first) / (4 * kTallest) * 4;
      for_each_tile<kTallest>(product.row_count, [&]<int kRows>(int64_t row) {
        if (end == steps && (kRows < kTallest || chunk.steps_per_fetch == 0))
          fetch_for_epilogue(product, row + chunk.lead, kRows);
        Tiles::template run<kRows, kVectors>(product.sources, chunk, sink, row);
      });
      chunk.start = product.sums, chunk.start_pitch = kSumPitch;
    };
    for (; first + (kMayFinish ? length : 0) < steps; first += length) take_chunk(SumSink{product.sums});
    if constexpr (kMayFinish) with_sink(product, take_chunk);
  });
}

template <class Tiles, bool kMayFinish = true>
consteval Multiplier dot_multiplier() noexcept {
  return {.lanes = kLanes,
          .panel_vectors = kPanelVectors,
          .step_elements = Tiles::kStepElements,
          .tile_rows = 1,
          .block_rows = 48,
          .takes_signed_input = kDotIsSigned,
          .multiply = multiply_dot<Tiles, kMayFinish>,
          .can_finish = kMayFinish ? sink_can_finish : nullptr};
}

}  // namespace
}  // namespace octavo::cpu
