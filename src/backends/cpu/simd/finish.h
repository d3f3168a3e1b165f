#pragma once

// runtime::finish_element for a block. Each step takes N vectors of one row from the sums to the outputs
// without leaving the registers.

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/activation.h"

namespace octavo::cpu {
namespace {

using runtime::Combine;
using runtime::Element;
using runtime::EpilogueArgs;

/// Clamps, rounds and stores bytes. Unsigned ones are made as signed ones, 128 lower, and then flipped.
class ByteWriter {
 public:
  OCTAVO_INLINE explicit ByteWriter(const runtime::OutputArgs& output) {
    const int32_t lowest = output.element == Element::Int8 ? -128 : 0;
    low_ = floats(static_cast<float>(lowest - output.zero_point));
    high_ = low_ + 255.0f;
    shift_ = splat<Ints>(output.zero_point - lowest - 128);
    flip_ = splat<Bytes>(static_cast<uint8_t>(lowest + 128));
  }

  /// Takes over a clamp that comes just before.
  OCTAVO_INLINE void absorb_clamp(float low, float high) {
    const Floats new_low = clamp(floats(low), low_, high_);
    high_ = clamp(floats(high), low_, high_);
    low_ = new_low;
  }

  template <int N>
  OCTAVO_INLINE void write(uint8_t* to, const Floats (&y)[N], int64_t count) const {
    Ints rounded[4]{};
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) rounded[i] = round_to_ints(min(max(y[i], low_), high_)) + shift_;
    store_first(to, narrow(rounded[0], rounded[1], rounded[2], rounded[3]) ^ flip_, count);
  }

 private:
  Floats low_, high_;
  Ints shift_;
  Bytes flip_;
};

template <int N>
OCTAVO_INLINE void load_vectors(Floats (&values)[N], const float* from) {
  OCTAVO_UNROLL
  for (int i = 0; i < N; ++i) values[i] = load<Floats>(from + i * kLanes);
}

template <int N>
OCTAVO_INLINE void load_centred(Floats (&values)[N], const uint8_t* from, bool is_signed,
                                int32_t zero_point) {
  if (is_signed) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) values[i] = to_floats(load_signed(from + i * kLanes) - zero_point);
  } else {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) values[i] = to_floats(load_unsigned(from + i * kLanes) - zero_point);
  }
}

template <int N>
OCTAVO_INLINE void load_sums(Floats (&values)[N], const Block& block, int64_t at) {
  if (block.type == SumType::Int32) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i)
      values[i] = to_floats(load<Ints>(static_cast<const int32_t*>(block.sums) + at + i * kLanes));
  } else if (block.type == SumType::Float32) {
    load_vectors(values, static_cast<const float*>(block.sums) + at);
  } else {
    load_centred(values, static_cast<const uint8_t*>(block.sums) + at, block.type == SumType::Int8,
                 block.zero_point);
  }
}

template <int N>
OCTAVO_INLINE void load_operand(Floats (&values)[N], const runtime::OperandArgs& operand, int64_t at) {
  if (operand.element == Element::Float32)
    return load_vectors(values, static_cast<const float*>(operand.data) + at);
  load_centred(values, static_cast<const uint8_t*>(operand.data) + at, operand.element == Element::Int8,
               operand.zero_point);
}

template <int N>
OCTAVO_INLINE void write_output(const runtime::OutputArgs& output, const ByteWriter& writer,
                                const Floats (&y)[N], int64_t row, int64_t channel, int64_t count) {
  Floats scaled[N];
  if (output.channel_scale) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) {
      scaled[i] = fma(y[i], load<Floats>(output.channel_scale + channel + i * kLanes),
                      load<Floats>(output.channel_offset + channel + i * kLanes));
    }
  } else {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) scaled[i] = y[i] * output.scale;
  }
  const int64_t at = row * output.pitch + channel;
  if (output.element != Element::Float32)
    return writer.write(static_cast<uint8_t*>(output.data) + at, scaled, count);
  float* to = static_cast<float*>(output.data) + at;
  OCTAVO_UNROLL
  for (int i = 0; i < N - 1; ++i) store(to + i * kLanes, scaled[i]);
  store_first(to + (N - 1) * kLanes, Bytes(scaled[N - 1]), (count - (N - 1) * kLanes) * 4);
}

/// Any epilogue, on `count` channels from `column` of the block, which reach into the last of N vectors.
template <int N>
void finish_any(const EpilogueArgs& args, const Block& block, int64_t column, int64_t count) {
  const int64_t channel = block.first_channel + column;
  const ByteWriter writers[]{ByteWriter(args.outputs[0]), ByteWriter(args.outputs[1])};
  const float* slope = args.slope ? args.slope + channel : nullptr;
  for (int64_t r = 0; r < block.row_count; ++r) {
    const int64_t place = block.rows ? block.rows[r] : r, row = block.first_row + place;
    if (place < 0) continue;
    const float* bias =
        args.bias + (block.borders ? int64_t{block.borders[r]} * args.channel_pitch : 0) + channel;
    Floats y[N];
    const auto combine = [&](auto join) __attribute__((always_inline)) {
      const int64_t operand_row = args.rows_per_operand_row == 1 ? row : row / args.rows_per_operand_row;
      Floats operand[N];
      load_operand(operand, args.operand, operand_row * args.operand.pitch + channel);
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) y[i] = join(operand[i], floats(args.operand.scale), y[i]);
    };
    const auto add = [](Floats operand, Floats scale, Floats sum) { return fma(operand, scale, sum); };

    load_sums(y, block, r * block.pitch + column);
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i)
      y[i] = fma(y[i], load<Floats>(args.multiplier + channel + i * kLanes), load<Floats>(bias + i * kLanes));
    if (args.combine == Combine::Add) combine(add);
    activate(y, args.activation, slope);
    if (args.combine == Combine::AddAfterActivation) combine(add);
    if (args.combine == Combine::MultiplyAfterActivation)
      combine([](Floats operand, Floats scale, Floats factor) { return factor * (operand * scale); });
    for (int i = 0; i < args.output_count; ++i)
      write_output(args.outputs[i], writers[i], y, row, channel, count);
  }
}

/// Whether it is the epilogue of most layers: at most a residual of bytes and a clamp, into one output of
/// bytes.
inline bool is_common(const EpilogueArgs& args) {
  const runtime::OutputArgs& output = args.outputs[0];
  const bool byte_residual = args.combine == Combine::Add && args.operand.element != Element::Float32 &&
                             args.rows_per_operand_row == 1;
  return args.output_count == 1 && output.element != Element::Float32 && output.scale == 1 &&
         !output.channel_scale && (args.combine == Combine::None || byte_residual) &&
         (args.activation.kind == runtime::ActivationKind::Identity ||
          (args.activation.kind == runtime::ActivationKind::Clamp &&
           args.activation.alpha <= args.activation.beta));
}

/// The same for a common epilogue, with all that does not depend on the row held in registers.
template <int N>
void finish_common(const EpilogueArgs& args, const Block& shared_block, int64_t column, int64_t count) {
  // Copies, which a store of bytes cannot change, so that they are not read again after each.
  const Block block = shared_block;
  const runtime::OperandArgs operand = args.operand;
  const int64_t channel = block.first_channel + column, pitch = args.outputs[0].pitch;
  const int64_t bias_pitch = args.channel_pitch;
  const float* biases = args.bias + channel;
  const auto* residual =
      args.combine == Combine::Add ? static_cast<const uint8_t*>(operand.data) + channel : nullptr;
  uint8_t* output = static_cast<uint8_t*>(args.outputs[0].data) + channel;
  ByteWriter writer(args.outputs[0]);
  if (args.activation.kind == runtime::ActivationKind::Clamp)
    writer.absorb_clamp(args.activation.alpha, args.activation.beta);
  Floats multiplier[N];
  load_vectors(multiplier, args.multiplier + channel);

  for (int64_t r = 0; r < block.row_count; ++r) {
    const int64_t place = block.rows ? block.rows[r] : r, row = block.first_row + place;
    if (place < 0) continue;
    const float* bias = biases + (block.borders ? block.borders[r] * bias_pitch : 0);
    Floats y[N];
    load_sums(y, block, r * block.pitch + column);
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) y[i] = fma(y[i], multiplier[i], load<Floats>(bias + i * kLanes));
    if (residual) {
      Floats addend[N];
      load_centred(addend, residual + row * operand.pitch, operand.element == Element::Int8,
                   operand.zero_point);
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) y[i] = fma(addend[i], floats(operand.scale), y[i]);
    }
    writer.write(output + row * pitch, y, count);
  }
}

inline void finish(const EpilogueArgs& args, const Block& block) {
  const bool common = is_common(args);
  for (int64_t column = 0, count = 0; column < block.channel_count; column += count) {
    const int64_t left = block.channel_count - column;
    if (left > 3 * kLanes) {
      count = min<int64_t>(left, 4 * kLanes);
      (common ? finish_common<4> : finish_any<4>)(args, block, column, count);
    } else if (left > kLanes) {
      count = min<int64_t>(left, 2 * kLanes);
      (common ? finish_common<2> : finish_any<2>)(args, block, column, count);
    } else {
      count = left;
      (common ? finish_common<1> : finish_any<1>)(args, block, column, count);
    }
  }
}

}  // namespace
}  // namespace octavo::cpu
