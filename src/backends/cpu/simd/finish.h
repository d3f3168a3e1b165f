#pragma once

// ir::finish_element for a block, which is cut into tiles of a few rows by N vectors. The epilogue of
// most layers takes each row from the sums to the output in registers. Any other goes over the tile stage by
// stage, in L1, so that it decides what to do once a tile and not once a row.

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/byte_writer.h"

namespace octavo::cpu {
namespace {

using ir::ActivationKind;
using ir::Combine;
using ir::Element;
using ir::EpilogueArgs;

constexpr int kFinishRows = 64;

/// What a block without tables stands for.
struct PlainRows {
  int64_t rows[kFinishRows];
  int32_t borders[kFinishRows];
};

constexpr PlainRows kPlainRows = []() consteval {
  PlainRows plain{};
  for (int r = 0; r < kFinishRows; ++r) plain.rows[r] = r;
  return plain;
}();

/// Calls body(read), where read(i) is a vector of elements from the i-th on, as centred floats.
template <class Body>
OCTAVO_INLINE void with_reader(const void* data, Element element, int32_t zero_point, const Body& body) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  if (element == Element::Float32) {
    body([=](int64_t i) { return load<Floats>(bytes + 4 * i); });
  } else if (element == Element::UInt8) {
    body([=](int64_t i) { return to_floats(load_unsigned(bytes + i) - zero_point); });
  } else {
    body([=](int64_t i) { return to_floats(load_signed(bytes + i) - zero_point); });
  }
}

OCTAVO_INLINE ByteWriter clamping_writer(const EpilogueArgs& args) {
  const ir::Activation& clamp = args.activation;
  return clamp.kind == ActivationKind::Clamp ? ByteWriter(args.outputs[0], clamp.alpha, clamp.beta)
                                             : ByteWriter(args.outputs[0]);
}

/// The first `count` lanes, which reach into the last vector.
template <int N>
OCTAVO_INLINE void store_floats(void* to, const Floats (&y)[N], int64_t count) {
  auto* vectors = static_cast<uint8_t*>(to);
  OCTAVO_UNROLL
  for (int i = 0; i < N - 1; ++i) store(vectors + i * kVectorBytes, y[i]);
  store_first(vectors + (N - 1) * kVectorBytes, Bytes(y[N - 1]), (count - (N - 1) * kLanes) * 4);
}

/// A tile is a Block with both tables, at most kFinishRows high, whose channels reach into the last of N
/// vectors. Arguments that loops use are copies, so that no store of bytes makes the compiler read them
/// again.
template <int N>
class TileFinisher {
 public:
  /// For rows that follow one another, in one border class.
  static void common_plain(const EpilogueArgs& args, const Block& tile) {
    const ir::OperandArgs operand = args.operand;
    if (args.combine == Combine::None)
      return plain_rows(args, tile, [](Floats y, const uint8_t*) { return y; });
    if (operand.element == Element::Int8 && operand.zero_point == 0) {
      return plain_rows(args, tile, [=](Floats y, const uint8_t* residual) {
        return fma(to_floats(load_signed(residual)), floats(operand.scale), y);
      });
    }
    const int32_t flip = operand.element == Element::Int8 ? 0x80 : 0;
    plain_rows(args, tile, [=](Floats y, const uint8_t* residual) {
      return fma(to_floats((load_unsigned(residual) ^ flip) - (operand.zero_point + flip)),
                 floats(operand.scale), y);
    });
  }

  /// For any rows and any sums, without a residual.
  static void common_placed(const EpilogueArgs& args, const Block& shared) {
    const Block tile = shared;
    const ByteWriter writer = clamping_writer(args);
    const int64_t pitch = args.outputs[0].pitch;
    uint8_t* to = static_cast<uint8_t*>(args.outputs[0].data) + tile.first_row * pitch + tile.first_channel;
    const auto finish_rows = [&](auto read, auto convert) __attribute__((always_inline)) {
      for_scaled_rows(args, tile, read, [&](int64_t r, const Row& y) __attribute__((always_inline)) {
        if (tile.rows[r] >= 0) store_first(to + tile.rows[r] * pitch, convert(y), tile.channel_count);
      });
    };
    if (tile.are_integers)
      return finish_rows(integer_reader(tile),
                         [&](const Row& y) __attribute__((always_inline)) { return writer.convert(y); });
    with_reader(tile.sums, tile.element, tile.zero_point, [&](auto read) __attribute__((always_inline)) {
      finish_rows(read, [&](const Row& y) __attribute__((always_inline)) { return writer.convert_any(y); });
    });
  }

  static void any(const EpilogueArgs& args, const Block& tile) {
    Row values[kFinishRows];
    scale_sums(args, tile, values);
    if (args.combine == Combine::Add) combine(args, tile, values);
    if (args.activation.kind == ActivationKind::PRelu)
      apply_slopes(args.slope + tile.first_channel, tile.row_count, values);
    activate(reinterpret_cast<Floats*>(values), tile.row_count * N, args.activation);
    if (args.combine > Combine::Add) combine(args, tile, values);
    const bool may_be_nan =
        !tile.are_integers || (args.combine != Combine::None && args.operand.element == Element::Float32);
    for (int i = 0; i < args.output_count; ++i) write(args.outputs[i], tile, values, may_be_nan);
  }

 private:
  using Row = Floats[N];

  OCTAVO_INLINE static void load_row(Row& row, const float* from) {
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) row[i] = load<Floats>(from + i * kLanes);
  }

  OCTAVO_INLINE static auto integer_reader(const Block& tile) {
    return [sums = static_cast<const int32_t*>(tile.sums)](int64_t i) {
      return to_floats(load<Ints>(sums + i));
    };
  }

  /// Calls use(r, y) with each row's sums times the multiplier, plus the bias.
  template <class Read, class Use>
  OCTAVO_INLINE static void for_scaled_rows(const EpilogueArgs& args, const Block tile, Read read, Use use) {
    const float* biases = args.bias + tile.first_channel;
    const int64_t bias_pitch = args.channel_pitch;
    Row multiplier;
    load_row(multiplier, args.multiplier + tile.first_channel);
    for (int64_t r = 0; r < tile.row_count; ++r) {
      Row y;
      load_row(y, biases + tile.borders[r] * bias_pitch);
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) y[i] = fma(read(r * tile.pitch + i * kLanes), multiplier[i], y[i]);
      use(r, y);
    }
  }

  template <class AddResidual>
  OCTAVO_INLINE static void plain_rows(const EpilogueArgs& args, const Block tile, AddResidual add_residual) {
    const ByteWriter writer = clamping_writer(args);
    Row multiplier, bias;
    load_row(multiplier, args.multiplier + tile.first_channel);
    load_row(bias, args.bias + tile.first_channel);
    const int64_t pitch = args.outputs[0].pitch,
                  residual_pitch = args.combine == Combine::None ? 0 : args.operand.pitch;
    uint8_t* to = static_cast<uint8_t*>(args.outputs[0].data) + tile.first_row * pitch + tile.first_channel;
    const uint8_t* residual = residual_pitch ? static_cast<const uint8_t*>(args.operand.data) +
                                                   tile.first_row * residual_pitch + tile.first_channel
                                             : to;
    const auto* sums = static_cast<const int32_t*>(tile.sums);
    for (int64_t r = 0; r < tile.row_count;
         ++r, sums += tile.pitch, residual += residual_pitch, to += pitch) {
      Row y;
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i)
        y[i] = add_residual(fma(to_floats(load<Ints>(sums + i * kLanes)), multiplier[i], bias[i]),
                            residual + i * kLanes);
      store_first(to, writer.convert(y), tile.channel_count);
    }
  }

  static void scale_sums(const EpilogueArgs& args, const Block& tile, Row* values) {
    const auto scale = [&](auto read) __attribute__((always_inline)) {
      for_scaled_rows(args, tile, read, [=](int64_t r, const Row& y) {
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) values[r][i] = y[i];
      });
    };
    if (tile.are_integers) return scale(integer_reader(tile));
    with_reader(tile.sums, tile.element, tile.zero_point, scale);
  }

  static void apply_slopes(const float* slopes, int64_t count, Row* values) {
    Row slope;
    load_row(slope, slopes);
    for (Row* row = values; row != values + count; ++row) {
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) (*row)[i] = (*row)[i] < 0 ? (*row)[i] * slope[i] : (*row)[i];
    }
  }

  static void combine(const EpilogueArgs& args, const Block tile, Row* values) {
    const ir::OperandArgs operand = args.operand;
    const int64_t share = args.rows_per_operand_row;
    const bool multiplies = args.combine == Combine::MultiplyAfterActivation;
    with_reader(operand.data, operand.element, operand.zero_point,
                [&](auto read) __attribute__((always_inline)) {
                  for (int64_t r = 0, operand_row = 0; r < tile.row_count; ++r) {
                    if (tile.rows[r] < 0) continue;
                    const int64_t row = tile.first_row + tile.rows[r];
                    if (share == 1) {
                      operand_row = row;
                    } else if (row < operand_row * share || row >= (operand_row + 1) * share) {
                      operand_row = row / share;
                    }
                    OCTAVO_UNROLL
                    for (int i = 0; i < N; ++i) {
                      const Floats x = read(operand_row * operand.pitch + tile.first_channel + i * kLanes);
                      Floats& y = values[r][i];
                      y = multiplies ? y * (x * operand.scale) : fma(x, floats(operand.scale), y);
                    }
                  }
                });
  }

  static void write(const ir::OutputArgs output, const Block tile, const Row* values, bool may_be_nan) {
    Row scale, offset;
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) scale[i] = floats(output.scale), offset[i] = floats(-0.0f);
    if (output.channel_scale) {
      load_row(scale, output.channel_scale + tile.first_channel);
      load_row(offset, output.channel_offset + tile.first_channel);
    }
    const auto for_rows = [&](auto store_row) __attribute__((always_inline)) {
      for (int64_t r = 0; r < tile.row_count; ++r) {
        if (tile.rows[r] < 0) continue;
        Row y;
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) y[i] = fma(values[r][i], scale[i], offset[i]);
        store_row((tile.first_row + tile.rows[r]) * output.pitch + tile.first_channel, y);
      }
    };
    if (output.element == Element::Float32) {
      return for_rows([&](int64_t at, const Row& y) __attribute__((always_inline)) {
        store_floats(static_cast<float*>(output.data) + at, y, tile.channel_count);
      });
    }
    const ByteWriter writer(output);
    auto* bytes = static_cast<uint8_t*>(output.data);
    if (may_be_nan) {
      return for_rows([&](int64_t at, const Row& y) __attribute__((always_inline)) {
        store_first(bytes + at, writer.convert_any(y), tile.channel_count);
      });
    }
    for_rows([&](int64_t at, const Row& y) __attribute__((always_inline)) {
      store_first(bytes + at, writer.convert(y), tile.channel_count);
    });
  }
};

/// Whether it is at most a residual of bytes and a clamp, into one output of bytes that needs no further
/// scale.
inline bool is_common(const EpilogueArgs& args) {
  const ir::OutputArgs& output = args.outputs[0];
  const ir::Activation& activation = args.activation;
  return args.output_count == 1 && output.element != Element::Float32 && output.scale == 1 &&
         !output.channel_scale &&
         (args.combine == Combine::None ||
          (args.combine == Combine::Add && args.operand.element != Element::Float32 &&
           args.rows_per_operand_row == 1)) &&
         (activation.kind == ActivationKind::Identity ||
          (activation.kind == ActivationKind::Clamp && activation.alpha <= activation.beta));
}

inline void finish(const EpilogueArgs& args, const Block& block) {
  const bool plain = block.are_integers && !block.rows && !block.borders;
  const bool common = is_common(args) && (plain || args.combine == Combine::None);
  const int64_t size = block.are_integers || block.element == Element::Float32 ? 4 : 1;
  Block tile = block;
  for (int64_t r = 0; r < block.row_count; r += kFinishRows) {
    tile.row_count = min<int64_t>(block.row_count - r, kFinishRows);
    tile.first_row = block.first_row + (block.rows ? 0 : r);
    tile.rows = block.rows ? block.rows + r : kPlainRows.rows;
    tile.borders = block.borders ? block.borders + r : kPlainRows.borders;
    for (int64_t column = 0; column < block.channel_count; column += tile.channel_count) {
      tile.sums = static_cast<const uint8_t*>(block.sums) + (r * block.pitch + column) * size;
      tile.first_channel = block.first_channel + column;
      const int64_t left = block.channel_count - column;
      const auto finish_tile = [&]<int N>() {
        tile.channel_count = min<int64_t>(left, N * kLanes);
        if (!common) return TileFinisher<N>::any(args, tile);
        (plain ? TileFinisher<N>::common_plain : TileFinisher<N>::common_placed)(args, tile);
      };
      if (left > 3 * kLanes) {
        finish_tile.template operator()<4>();
      } else if (left > kLanes) {
        finish_tile.template operator()<2>();
      } else {
        finish_tile.template operator()<1>();
      }
    }
  }
}

}  // namespace
}  // namespace octavo::cpu
