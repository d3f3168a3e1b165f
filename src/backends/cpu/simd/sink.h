#pragma once

// Takes a tile of sums from a multiplier's registers: to Product::sums, or through the commonest epilogues
// straight to the output.

#include "backends/cpu/simd/finish.h"

namespace octavo::cpu {
namespace {

/// Whether it is at most a residual of floats, into one output of floats that needs no further scale.
inline bool is_float_sum(const EpilogueArgs& args) {
  const ir::OutputArgs& output = args.outputs[0];
  return args.output_count == 1 && output.element == Element::Float32 && output.scale == 1 &&
         !output.channel_scale && args.activation.kind == ActivationKind::Identity &&
         (args.combine == Combine::None ||
          (args.combine == Combine::Add && args.operand.element == Element::Float32 &&
           args.rows_per_operand_row == 1));
}

/// With fewer registers a curve would spill the sums.
constexpr bool kSinksCurves = kLanes == 16;

/// Whether it is only a curve, into one output of plain bytes.
inline bool is_plain_curve(const EpilogueArgs& args) {
  const ir::OutputArgs& output = args.outputs[0];
  return has_curve(args) && args.combine == Combine::None && args.output_count == 1 &&
         !output.channel_scale && output.element == Element::Int8 && output.zero_point == 0;
}

inline bool sink_can_finish(const EpilogueArgs& args, const Product& product) {
  return is_common(args) || is_float_sum(args) ||
         (kSinksCurves && is_plain_curve(args) && product.has_small_results);
}

struct SumSink {
  int32_t* sums;

  template <int N>
  OCTAVO_INLINE void operator()(int64_t row, const Ints (&values)[N]) const {
    OCTAVO_UNROLL
    for (int v = 0; v < N; ++v) store(sums + row * kSumPitch + v * kLanes, values[v]);
  }
};

/// A product's part of an output or an operand.
template <class Byte>
struct ProductRows {
  template <class Matrix>
  OCTAVO_INLINE ProductRows(const Product& product, const Matrix& matrix) {
    const int64_t size = matrix.element == Element::Float32 ? 4 : 1;
    step = matrix.pitch * size;
    first = static_cast<Byte*>(matrix.data) + product.first_row * step + product.first_channel * size;
  }
  OCTAVO_INLINE Byte* operator[](int64_t row) const { return first + row * step; }

  Byte* first;
  int64_t step;
};

/// `adjust` adds a residual, or applies a curve.
template <class Adjust, class Write>
struct OutputSink {
  const float *multiplier, *bias;
  ProductRows<uint8_t> output;
  Adjust adjust;
  Write write;

  template <int N>
  __attribute__((flatten)) OCTAVO_INLINE void operator()(int64_t row, const Ints (&sums)[N]) const {
    Floats y[N];
    OCTAVO_UNROLL
    for (int v = 0; v < N; ++v) {
      const int at = v * kLanes;
      y[v] = adjust(fma(to_floats(sums[v]), load<Floats>(multiplier + at), load<Floats>(bias + at)), row, at);
    }
    write(output[row], y);
  }
};

/// Calls body(sink), where sink(row, sums) takes a row of vectors. Each kind of sink is a type of its own,
/// so that a tile decides nothing.
template <class Body>
OCTAVO_INLINE void with_sink(const Product& product, const Body& body) {
  if (!product.epilogue) return body(SumSink{product.sums});
  const EpilogueArgs& args = *product.epilogue;
  const ir::OperandArgs& operand = args.operand;
  const auto finish = [&]<class Adjust, class Write>(Adjust adjust, Write write) {
    body(OutputSink<Adjust, Write>{args.multiplier + product.first_channel,
                                   args.bias + product.first_channel,
                                   {product, args.outputs[0]},
                                   adjust,
                                   write});
  };
  const auto alone = [](Floats y, int64_t, int) { return y; };
  const auto plus = [&](auto read) {
    return [read, rows = ProductRows<const uint8_t>(product, operand), scale = operand.scale](
               Floats y, int64_t row, int at) { return fma(read(rows[row], at), floats(scale), y); };
  };

  const int64_t count = product.channel_count;
  if (args.outputs[0].element == Element::Float32) {
    const auto write = [count](uint8_t* to, const auto& y) { store_floats(to, y, count); };
    if (args.combine == Combine::None) return finish(alone, write);
    return finish(plus([](const uint8_t* row, int at) { return load<Floats>(row + 4 * at); }), write);
  }
  const ByteWriter writer = clamping_writer(args);
  if constexpr (kSinksCurves) {
    if (has_curve(args)) {
      return with_curve(args.activation, [&, scale = args.outputs[0].scale](auto curve) {
        finish([=](Floats y, int64_t, int) { return curve(y) * scale; },
               [=](uint8_t* to, const auto& y) { store_first(to, writer.convert_plain(y), count); });
      });
    }
  }
  if (writer.is_plain() && product.has_small_results) {
    const auto write = [=](uint8_t* to, const auto& y) { store_first(to, writer.convert_plain(y), count); };
    if (args.combine == Combine::None) return finish(alone, write);
    if (operand.element == Element::Int8 && operand.zero_point == 0)
      return finish(plus([](const uint8_t* row, int at) { return to_floats(load_signed(row + at)); }), write);
  }
  const auto write = [=](uint8_t* to, const auto& y) { store_first(to, writer.convert(y), count); };
  if (args.combine == Combine::None) return finish(alone, write);
  const int32_t flip = operand.element == Element::Int8 ? 0x80 : 0, zero = operand.zero_point + flip;
  finish(plus([=](const uint8_t* row, int at) { return to_floats((load_unsigned(row + at) ^ flip) - zero); }),
         write);
}

}  // namespace
}  // namespace octavo::cpu
