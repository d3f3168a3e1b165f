#pragma once

// The general epilogue, for a run: one or four quads of channels in one row. It gives the bytes of
// runtime::finish_element, with vector accesses and with each branch taken once for the whole run.

#include "backends/cuda/kernels/activation.cuh"

namespace octavo::cuda {

struct Run {
  int row;
  /// The first channel, a multiple of the run's length if `quad_step` is 4, and of 4 otherwise.
  int channel;
  /// Of the whole row. The run may overhang.
  int channels;
  int quad_step = 4;

  OCTAVO_DEVICE int channel_of(int index) const { return channel + index / 4 * quad_step + index % 4; }
  OCTAVO_DEVICE bool has(int index) const { return channel_of(index) < channels; }
  /// Whether 16 channels are one aligned vector, given that rows of more than 4 bytes are padded to 16.
  OCTAVO_DEVICE bool is_byte_vector(int64_t pitch) const {
    return quad_step == 4 && pitch % 16 == 0 && channels > 4;
  }
};

/// From a per-channel array, which is padded.
template <int kCount>
OCTAVO_DEVICE void load_channels(const float* array, const Run& run, float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; i += 4) {
    const float4 quad = __ldg(reinterpret_cast<const float4*>(array + run.channel_of(i)));
    values[i] = quad.x, values[i + 1] = quad.y, values[i + 2] = quad.z, values[i + 3] = quad.w;
  }
}

template <int kCount>
OCTAVO_DEVICE void load_floats(const float* row, int64_t pitch, const Run& run, float (&values)[kCount]) {
  if (pitch % 4 == 0) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const float4 quad = run.has(i) ? *reinterpret_cast<const float4*>(row + run.channel_of(i)) : float4{};
      values[i] = quad.x, values[i + 1] = quad.y, values[i + 2] = quad.z, values[i + 3] = quad.w;
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = run.has(i) ? row[run.channel_of(i)] : 0;
  }
}

template <int kQuads>
OCTAVO_DEVICE void load_bytes(const uint8_t* row, int64_t pitch, const Run& run, uint32_t (&words)[kQuads]) {
  if (kQuads == 4 && run.is_byte_vector(pitch)) {
    const uint4 vector = *reinterpret_cast<const uint4*>(row + run.channel);
#pragma unroll
    for (int q = 0; q < kQuads; ++q) words[q] = word_of(vector, q);
    return;
  }
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    // Two aligned words hold any four bytes. Every buffer can be read a little past its end.
    const auto address = reinterpret_cast<uintptr_t>(row + run.channel_of(4 * q));
    const auto* aligned = reinterpret_cast<const uint32_t*>(address & ~uintptr_t{3});
    words[q] = run.has(4 * q) ? __funnelshift_r(aligned[0], pitch % 4 ? aligned[1] : 0, address % 4 * 8) : 0;
  }
}

/// The elements less their zero point, as runtime::load_centred gives them.
template <int kCount>
OCTAVO_DEVICE void load_run(const runtime::OperandArgs& from, const Run& run, float (&values)[kCount]) {
  const int64_t start = run.row * from.pitch;
  if (from.element == runtime::Element::Float32)
    return load_floats(static_cast<const float*>(from.data) + start, from.pitch, run, values);
  uint32_t words[kCount / 4];
  load_bytes(static_cast<const uint8_t*>(from.data) + start, from.pitch, run, words);
  const bool is_signed = from.element == runtime::Element::Int8;
  const uint32_t flip = is_signed ? 0x80808080 : 0;
  const float offset = __int_as_float(0x4b000000 + from.zero_point + (is_signed ? 128 : 0));
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = biased_byte(words[i / 4] ^ flip, i % 4) - offset;
}

template <int kCount>
OCTAVO_DEVICE void store_floats(float* row, int64_t pitch, const Run& run, const float (&values)[kCount]) {
  if ((pitch | run.channels) % 4 == 0) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const float4 quad{values[i], values[i + 1], values[i + 2], values[i + 3]};
      if (run.has(i)) *reinterpret_cast<float4*>(row + run.channel_of(i)) = quad;
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (run.has(i)) row[run.channel_of(i)] = values[i];
    }
  }
}

template <int kQuads>
OCTAVO_DEVICE void store_bytes(uint8_t* row, int64_t pitch, const Run& run, const uint32_t (&words)[kQuads]) {
  if constexpr (kQuads == 4) {
    if (run.is_byte_vector(pitch)) {
      *reinterpret_cast<uint4*>(row + run.channel) = {words[0], words[1], words[2], words[3]};
      return;
    }
  }
  if (pitch % 4 == 0) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      if (run.has(4 * q)) *reinterpret_cast<uint32_t*>(row + run.channel_of(4 * q)) = words[q];
    }
    return;
  }
#pragma unroll 1
  for (int byte = 0; byte < 4; ++byte) {
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      const int channel = run.channel_of(4 * q) + byte;
      if (channel < run.channels) row[channel] = words[q] >> 8 * byte;
    }
  }
}

/// Rounds half to even, adds the zero point and saturates.
template <int kCount>
OCTAVO_DEVICE void quantize(float (&values)[kCount], int zero_point, bool is_signed,
                            uint32_t (&words)[kCount / 4]) {
  if (zero_point != 0) {
    // Floats near this are integers, so adding it rounds. What is too large for that saturates anyway.
    constexpr float kRounder = 0x1.8p23f;
    const float offset = kRounder - zero_point;
#pragma unroll
    for (float& value : values) value = (value + kRounder) - offset;
  }
  with_flag(is_signed, [&](auto flag) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4)
      words[i / 4] = pack_bytes<flag.value>(values[i], values[i + 1], values[i + 2], values[i + 3]);
  });
}

template <int kCount>
OCTAVO_DEVICE void store_run(const runtime::OutputArgs& to, const Run& run, const float (&results)[kCount]) {
  float values[kCount];
  if (to.channel_scale) {
    float offsets[kCount];
    load_channels(to.channel_scale, run, values);
    load_channels(to.channel_offset, run, offsets);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = fmaf(results[i], values[i], offsets[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = results[i] * to.scale;
  }
  const int64_t start = run.row * to.pitch;
  if (to.element == runtime::Element::Float32)
    return store_floats(static_cast<float*>(to.data) + start, to.pitch, run, values);
  uint32_t words[kCount / 4];
  quantize(values, to.zero_point, to.element == runtime::Element::Int8, words);
  store_bytes(static_cast<uint8_t*>(to.data) + start, to.pitch, run, words);
}

/// Takes a run's accumulators to their places in each output. Its first channel must exist.
template <int kCount>
OCTAVO_DEVICE void finish_run(const runtime::EpilogueArgs& args, const Run& run, float (&values)[kCount],
                              int border = 0) {
  using runtime::Combine;
  float first[kCount], second[kCount];
  load_channels(args.multiplier, run, first);
  load_channels(args.bias + border * args.channel_pitch, run, second);
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = fmaf(values[i], first[i], second[i]);

  float(&operand)[kCount] = first;
  if (args.combine != Combine::None) {
    Run source = run;
    if (args.rows_per_operand_row != 1) source.row /= static_cast<uint32_t>(args.rows_per_operand_row);
    load_run(args.operand, source, operand);
  }
  const auto add_operand = [&] {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = fmaf(operand[i], args.operand.scale, values[i]);
  };
  if (args.combine == Combine::Add) add_operand();
  if (args.slope) load_channels(args.slope, run, second);
  activate_all(values, args.activation, [&](int i) { return second[i]; });
  if (args.combine == Combine::AddAfterActivation) add_operand();
  if (args.combine == Combine::MultiplyAfterActivation) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] *= operand[i] * args.operand.scale;
  }
#pragma unroll 1
  for (int i = 0; i < args.output_count; ++i) store_run(args.outputs[i], run, values);
}

}  // namespace octavo::cuda
