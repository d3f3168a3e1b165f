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

OCTAVO_INLINE void store_channels(Channels* to, const Channels& channels) {
  OCTAVO_UNROLL
  for (int v = 0; v < 4; ++v) to->lanes[v] = channels.lanes[v];
}

OCTAVO_INLINE void add_taps(Channels& sums, const Channels& taps, const Channels& weights) {
  OCTAVO_UNROLL
  for (int v = 0; v < 4; ++v) sums.lanes[v] = dot(sums.lanes[v], taps.lanes[v], weights.lanes[v]);
}

/// A scale, a bias and a clamp or a curve, into bytes. Narrowing undoes the zipping for free, so it keeps the
/// order of the lanes, and has its constants in that order.
template <class Curve>
class ZippedSink {
 public:
  OCTAVO_INLINE ZippedSink(const Product& product, Curve curve)
      : curve_(curve),
        output_(product, product.epilogue->outputs[0]),
        count_(product.channel_count),
        writer_(clamping_writer(*product.epilogue)) {
    OCTAVO_UNROLL
    for (int v = 0; v < 4; ++v) {
      multiplier_[v] = zipped(product.epilogue->multiplier + product.first_channel + 4 * v);
      bias_[v] = zipped(product.epilogue->bias + product.first_channel + 4 * v);
    }
  }

  OCTAVO_INLINE void operator()(int64_t row, const Channels& sums) const {
    Floats y[4];
    OCTAVO_UNROLL
    for (int v = 0; v < 4; ++v) y[v] = curve_(fma(to_floats(sums.lanes[v]), multiplier_[v], bias_[v]));
    store_first(output_[row], writer_.convert<true>(y), count_);
  }

 private:
  OCTAVO_INLINE static Floats zipped(const float* first) {
    float lanes[kLanes];
    OCTAVO_UNROLL
    for (int i = 0; i < kLanes; i += 4) __builtin_memcpy(lanes + i, first + 4 * i, 4 * sizeof(float));
    return load<Floats>(lanes);
  }

  Curve curve_;
  ProductRows<uint8_t> output_;
  int64_t count_;
  ByteWriter writer_;
  Floats multiplier_[4], bias_[4];
};

/// A curve costs too much to take on lanes that are mostly empty.
inline bool can_finish_zipped(const EpilogueArgs& args, const Product& product) {
  return args.combine == Combine::None &&
         (is_common(args) || (has_curve(args) && args.output_count == 1 && !args.outputs[0].channel_scale &&
                              product.channel_count > 2 * kLanes));
}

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

/// The same for any other window. Steps whose taps are those of the step before, one column on, form a sweep.
/// A sweep is zipped once for each column of a stretch of pixels, into L1, where all its steps find it.
class Sweeps {
 public:
  OCTAVO_INLINE explicit Sweeps(const Product& product)
      : column_step_(product.pixel_step),
        stride_(product.source_step / column_step_),
        steps_(product.steps / kDotBytes) {
    if (steps_ > kMostSteps) return;
    for (int step = 0; step < steps_; ++step) {
      const int32_t* offsets = product.offsets + step * kDotBytes;
      bool follows = step > 0;
      for (int i = 0; i < kDotBytes && follows; ++i)
        follows = offsets[i] - offsets[i - kDotBytes] == column_step_;
      if (!follows) first_steps_[count_++] = step;
    }
    first_steps_[count_] = static_cast<int>(steps_);
    most_pixels_ = (kCapacity - steps_) / (count_ * stride_) + 1;
  }

  OCTAVO_INLINE bool save_zips() const { return count_ > 0 && count_ * stride_ < steps_; }

  template <class Sink>
  OCTAVO_INLINE void multiply(const Product& product, const Sink& sink) const {
    Channels zipped[kCapacity];
    const Channels* columns[kMostSteps];
    for (int64_t first = 0, pixels = 0; first < product.row_count; first += pixels) {
      const uint8_t* const* sources = product.sources + first;
      const int64_t most = min(most_pixels_, product.row_count - first);
      for (pixels = 1; pixels < most && sources[pixels] - sources[pixels - 1] == product.source_step;)
        ++pixels;
      Channels* next = zipped;
      for (int sweep = 0; sweep < count_; ++sweep) {
        const int step = first_steps_[sweep], length = first_steps_[sweep + 1] - step;
        for (int i = 0; i < length; ++i) columns[step + i] = next + i;
        int32_t offsets[kDotBytes];
        __builtin_memcpy(offsets, product.offsets + step * kDotBytes, sizeof offsets);
        const uint8_t* source = sources[0];
        for (const Channels* end = next + (pixels - 1) * stride_ + length; next != end;
             source += column_step_)
          store_channels(next++, zip_taps(source, offsets));
      }
      for_each_tile<kPanelVectors>(pixels, [&]<int kRows>(int64_t row) __attribute__((always_inline)) {
        Channels sums[kRows];
        OCTAVO_UNROLL
        for (Channels& sum : sums) sum = load_channels(product.initial);
        int64_t step = 0;
        do {
          const Channels weights = load_channels(product.weights + step * sizeof(Channels));
          const Channels* taps = columns[step] + row * stride_;
          OCTAVO_UNROLL
          for (int r = 0; r < kRows; ++r) add_taps(sums[r], load_channels(taps + r * stride_), weights);
        } while (++step < steps_);
        OCTAVO_UNROLL
        for (int r = 0; r < kRows; ++r) {
          OCTAVO_UNROLL
          for (Ints& lanes : sums[r].lanes) settle(lanes);
        }
        OCTAVO_UNROLL
        for (int r = 0; r < kRows; ++r) sink(first + row + r, sums[r]);
      });
    }
  }

 private:
  static constexpr int64_t kCapacity = (12 << 10) / sizeof(Channels), kMostSteps = kCapacity * 3 / 4;

  int64_t column_step_, stride_, steps_, most_pixels_ = 0;
  int count_ = 0, first_steps_[kMostSteps + 1];
};

// It takes copies, which the stores cannot change.
template <class Sink>
__attribute__((noinline)) void multiply_depthwise_into(const Product product, const Sink sink) {
  if (kDotBytes == 4 && has_three_columns(product)) return slide_three_columns(product, sink);
  if (const Sweeps sweeps(product); sweeps.save_zips()) return sweeps.multiply(product, sink);
  for_each_tile<2>(product.row_count,
                   [&]<int kRows>(int64_t row) { depthwise_tile<kRows>(product, sink, row); });
}

inline void multiply_depthwise(const Product& product) {
  if (!product.epilogue) {
    return multiply_depthwise_into(product, [sink = SumSink{product.sums}](int64_t row, Channels& sums) {
      gather_blocks(sums.lanes);
      sink(row, sums.lanes);
    });
  }
  if (!has_curve(*product.epilogue))
    return multiply_depthwise_into(product, ZippedSink(product, [](Floats y) { return y; }));
  with_curve(product.epilogue->activation, [&, scale = product.epilogue->outputs[0].scale](auto curve) {
    const auto scaled = [=](Floats y) __attribute__((always_inline)) { return curve(y) * scale; };
    multiply_depthwise_into(product, ZippedSink(product, scaled));
  });
}

constexpr Multiplier kDepthwise{.lanes = kLanes,
                                .panel_vectors = 4,
                                .step_elements = kDotBytes,
                                .tile_rows = 1,
                                .block_rows = 48,
                                .takes_signed_input = kDotIsSigned,
                                .multiply = multiply_depthwise,
                                .can_finish = can_finish_zipped};

}  // namespace
}  // namespace octavo::cpu
