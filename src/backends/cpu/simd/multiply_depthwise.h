#pragma once

// Depthwise products. Zipping the bytes of several taps gives each channel a lane that holds all of them, so
// the dot product instruction sums over taps.

#include "backends/cpu/simd/sink.h"
#include "backends/cpu/simd/tiles.h"

namespace octavo::cpu {
namespace {

/// A vector's worth of bytes, one to a lane, in the order that gather_blocks undoes.
struct Channels {
  Ints lanes[4];
};

OCTAVO_INLINE Channels zip_taps(const uint8_t* source, const int32_t* offsets) {
  const auto tap = [&](int i) { return load<Bytes>(source + offsets[i]); };
  const Zipped first = zip_bytes(tap(0), tap(1));
  Zipped low, high;
  if constexpr (kDotBytes == 4) {
    const Zipped second = zip_bytes(tap(2), tap(3));
    low = zip_pairs(first.low, second.low);
    high = zip_pairs(first.high, second.high);
  } else {
    low = zip_bytes(first.low, Bytes{});
    high = zip_bytes(first.high, Bytes{});
  }
  return {{Ints(low.low), Ints(low.high), Ints(high.low), Ints(high.high)}};
}

OCTAVO_INLINE Channels load_channels(const void* from) {
  const auto* vectors = static_cast<const Ints*>(from);
  return {{load<Ints>(vectors), load<Ints>(vectors + 1), load<Ints>(vectors + 2), load<Ints>(vectors + 3)}};
}

OCTAVO_INLINE void add_taps(Channels& sums, const Channels& taps, const Channels& weights) {
  OCTAVO_UNROLL
  for (int v = 0; v < 4; ++v) sums.lanes[v] = dot(sums.lanes[v], taps.lanes[v], weights.lanes[v]);
}

/// A scale, a bias and a clamp, into bytes. Narrowing undoes the zipping for free, so it keeps the order of
/// the lanes, and has its constants in that order.
class ZippedSink {
 public:
  OCTAVO_INLINE explicit ZippedSink(const Product& product)
      : output_(product, product.epilogue->outputs[0]),
        count_(product.channel_count),
        writer_(clamping_writer(*product.epilogue)) {
    OCTAVO_UNROLL
    for (int v = 0; v < 4; ++v) {
      multiplier_[v] = zipped(product.epilogue->multiplier + product.first_channel + 4 * v);
      bias_[v] = zipped(product.epilogue->bias + product.first_channel + 4 * v);
    }
  }

  static bool can_finish(const EpilogueArgs& args) {
    return is_common(args) && args.combine == Combine::None;
  }

  OCTAVO_INLINE void operator()(int64_t row, const Channels& sums) const {
    Floats y[4];
    OCTAVO_UNROLL
    for (int v = 0; v < 4; ++v) y[v] = fma(to_floats(sums.lanes[v]), multiplier_[v], bias_[v]);
    store_first(output_[row], writer_.convert<true>(y), count_);
  }

 private:
  OCTAVO_INLINE static Floats zipped(const float* first) {
    Floats lanes{};
    OCTAVO_UNROLL
    for (int i = 0; i < kLanes; ++i) lanes[i] = first[i / 4 * 16 + i % 4];
    return lanes;
  }

  ProductRows<uint8_t> output_;
  int64_t count_;
  ByteWriter writer_;
  Floats multiplier_[4], bias_[4];
};

template <int kRows, class Sink>
OCTAVO_INLINE void depthwise_tile(const Product& product, const Sink& sink, int64_t first_row) {
  Channels sums[kRows];
  OCTAVO_UNROLL
  for (Channels& row : sums) row = load_channels(product.initial);
  const int8_t* weights = product.weights;
  const int32_t *offsets = product.offsets, *const end = offsets + product.steps;
  do {
    OCTAVO_UNROLL
    for (int r = 0; r < kRows; ++r)
      add_taps(sums[r], zip_taps(product.sources[first_row + r], offsets), load_channels(weights));
    weights += sizeof(Channels);
  } while ((offsets += kDotBytes) != end);
  OCTAVO_UNROLL
  for (int r = 0; r < kRows; ++r) sink(first_row + r, sums[r]);
}

/// Whether the window is three evenly spaced columns, each of which fills a lane.
inline bool has_three_columns(const Product& product) {
  if (product.steps != 3 * kDotBytes) return false;
  const int32_t* offsets = product.offsets;
  for (int i = 0; i < 2 * kDotBytes; ++i) {
    if (offsets[i + kDotBytes] - offsets[i] != offsets[kDotBytes] - offsets[0]) return false;
  }
  return true;
}

/// Zipping is most of the work, and neighbouring windows share columns.
template <class Sink>
OCTAVO_INLINE void slide_three_columns(const Product& product, const Sink& sink) {
  const int32_t offsets[]{product.offsets[0], product.offsets[1], product.offsets[2], product.offsets[3]};
  const int64_t column_step = product.offsets[kDotBytes] - offsets[0];
  const Channels weights[]{load_channels(product.weights), load_channels(product.weights + sizeof(Channels)),
                           load_channels(product.weights + 2 * sizeof(Channels))};
  const uint8_t* previous = nullptr;
  Channels middle{}, right{};
  for (int64_t r = 0; r < product.row_count; ++r) {
    const uint8_t* source = product.sources[r];
    const int64_t moved = previous ? source - previous : 0;
    Channels sums = load_channels(product.initial);
    if (moved == column_step) {
      add_taps(sums, middle, weights[0]);
      middle = right;
    } else {
      if (moved != 2 * column_step) right = zip_taps(source, offsets);
      add_taps(sums, right, weights[0]);
      middle = zip_taps(source + column_step, offsets);
    }
    right = zip_taps(source + 2 * column_step, offsets);
    add_taps(sums, middle, weights[1]);
    add_taps(sums, right, weights[2]);
    sink(r, sums);
    previous = source;
  }
}

// It takes copies, which the stores cannot change.
template <class Sink>
__attribute__((noinline)) void multiply_depthwise_into(const Product product, const Sink sink) {
  if (kDotBytes == 4 && has_three_columns(product)) return slide_three_columns(product, sink);
  for_each_tile<2>(product.row_count,
                   [&]<int kRows>(int64_t row) { depthwise_tile<kRows>(product, sink, row); });
}

inline void multiply_depthwise(const Product& product) {
  if (product.epilogue) return multiply_depthwise_into(product, ZippedSink(product));
  multiply_depthwise_into(product, [sink = SumSink{product.sums}](int64_t row, Channels& sums) {
    gather_blocks(sums.lanes);
    sink(row, sums.lanes);
  });
}

constexpr Multiplier kDepthwise{.lanes = kLanes,
                                .panel_vectors = 4,
                                .step_elements = kDotBytes,
                                .tile_rows = 1,
                                .block_rows = 48,
                                .takes_signed_input = kDotIsSigned,
                                .multiply = multiply_depthwise,
                                .can_finish = ZippedSink::can_finish};

}  // namespace
}  // namespace octavo::cpu
