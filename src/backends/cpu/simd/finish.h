#pragma once

// ir::finish_element for a block, which is cut into tiles of a few rows by N vectors. Each row goes from the
// sums to the outputs in registers. The commonest epilogues have loops that decide nothing. The others share
// one, whose branches go the same way for every row.

#include <utility>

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

/// `count` bytes from the `kFirst`-th on, which is a multiple of kLanes.
template <int kFirst>
OCTAVO_INLINE void store_part(void* to, Bytes bytes, int64_t count) {
  const auto rotate = [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
    return Bytes(__builtin_shufflevector(Ints(bytes), Ints(bytes), ((kLane + kFirst / 4) % kLanes)...));
  };
  store_first(to, rotate(std::make_integer_sequence<int, kLanes>()), count);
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
    if (has_curve(args)) {
      return with_curve(args.activation, [&](auto curve) {
        any_rows(args, tile, [curve](Rows& y) __attribute__((always_inline)) {
          each(y, [&](Floats& vector, int) __attribute__((always_inline)) { vector = curve(vector); });
        });
      });
    }
    const ir::Activation activation = args.activation;
    if (activation.kind > ActivationKind::PRelu) {
      return any_rows(args, tile, [&](Rows& y) __attribute__((always_inline)) {
        Floats apart[4], *next = apart;  // Or `y` would live in memory all through the loop.
        each(y, [&](Floats& vector, int) { *next++ = vector; });
        activate(next = apart, 4, activation);
        each(y, [&](Floats& vector, int) { vector = *next++; });
      });
    }
    if (activation.kind == ActivationKind::Identity && try_gate(args, tile)) return;
    Row slope;
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) slope[i] = floats(activation.alpha);
    if (activation.kind == ActivationKind::PRelu) load_row(slope, args.slope + tile.first_channel);
    any_rows(args, tile, [&](Rows& y) __attribute__((always_inline)) {
      if (activation.kind == ActivationKind::Identity) return;
      if (activation.kind == ActivationKind::Clamp)
        return each(
            y, [&](Floats& vector, int i) { vector = clamp(vector, slope[i], floats(activation.beta)); });
      each(y, [&](Floats& vector, int i) { vector = vector < 0 ? vector * slope[i] : vector; });
    });
  }

 private:
  /// Narrow rows go together, since it takes four vectors to hide the latency of an activation.
  static constexpr int kGroup = 4 / N;
  using Row = Floats[N];
  using Rows = Row[kGroup];

  template <class Use>
  OCTAVO_INLINE static void each(Rows& rows, const Use& use) {
    OCTAVO_UNROLL
    for (int i = 0; i < 4; ++i) use(rows[i / N][i % N], i % N);
  }

  /// Signed bytes times one row of finite floats, into bytes, as in squeeze-and-excitation. False for any
  /// other.
  static bool try_gate(const EpilogueArgs& args, const Block tile) {
    const ir::OutputArgs output = args.outputs[0];
    const int64_t share = args.rows_per_operand_row;
    if (args.combine != Combine::MultiplyAfterActivation || args.operand.element != Element::Float32 ||
        args.output_count > 1 || output.element == Element::Float32 || output.channel_scale ||
        tile.are_integers || tile.element != Element::Int8 || tile.zero_point != 0 ||
        tile.rows != kPlainRows.rows || tile.borders != kPlainRows.borders ||
        tile.first_row % share + tile.row_count > share)
      return false;
    Row multiplier, bias, gate;
    load_row(multiplier, args.multiplier + tile.first_channel);
    load_row(bias, args.bias + tile.first_channel);
    load_row(gate, static_cast<const float*>(args.operand.data) +
                       tile.first_row / share * args.operand.pitch + tile.first_channel);
    Ints is_odd{};
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) {
      gate[i] = keep_first(gate[i] * args.operand.scale, tile.channel_count - i * kLanes, 0);
      is_odd |= ~(magnitude(gate[i]) < __builtin_inff());
    }
    if (constexpr Ints kNone{}; __builtin_memcmp(&is_odd, &kNone, sizeof kNone) != 0) return false;
    const ByteWriter writer(output);
    const auto* from = static_cast<const uint8_t*>(tile.sums);
    uint8_t* to = static_cast<uint8_t*>(output.data) + tile.first_row * output.pitch + tile.first_channel;
    for (int64_t r = 0; r < tile.row_count; ++r, from += tile.pitch, to += output.pitch) {
      Row y;
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i)
        y[i] =
            fma(to_floats(load_signed(from + i * kLanes)), multiplier[i], bias[i]) * gate[i] * output.scale;
      store_first(to, writer.convert(y), tile.channel_count);
    }
    return true;
  }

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

  /// A tile's columns of an operand, or of the sums.
  class Source {
   public:
    OCTAVO_INLINE Source(const ir::OperandArgs& matrix, int64_t column)
        : element_(matrix.element), zero_point_(matrix.zero_point) {
      const int64_t size = element_ == Element::Float32 ? 4 : 1;
      first_ = static_cast<const uint8_t*>(matrix.data) + column * size, step_ = matrix.pitch * size;
    }

    OCTAVO_INLINE const uint8_t* operator[](int64_t row) const { return first_ + row * step_; }

    OCTAVO_INLINE void read(int64_t row, Row& x) const {
      with_reader((*this)[row], element_, zero_point_, [&](auto read) __attribute__((always_inline)) {
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) x[i] = read(i * kLanes);
      });
    }

   private:
    const uint8_t* first_;
    int64_t step_;
    Element element_;
    int32_t zero_point_;
  };

  /// A tile's columns of an output.
  class Target {
   public:
    OCTAVO_INLINE Target(const ir::OutputArgs& output, const Block& tile, bool may_be_nan)
        : writer_(output),
          scales_(output.channel_scale ? output.channel_scale + tile.first_channel : nullptr),
          offsets_(scales_ ? output.channel_offset + tile.first_channel : nullptr),
          scale_(output.scale),
          count_(tile.channel_count),
          is_float_(output.element == Element::Float32),
          may_be_nan_(may_be_nan) {
      const int64_t size = is_float_ ? 4 : 1;
      step_ = output.pitch * size;
      first_ = static_cast<uint8_t*>(output.data) + tile.first_row * step_ + tile.first_channel * size;
    }

    OCTAVO_INLINE void write(const int64_t (&places)[kGroup], const Rows& values) const {
      Rows y;
      if (scales_) {
        OCTAVO_UNROLL
        for (int i = 0; i < 4; ++i) {
          const int at = i % N * kLanes;
          y[i / N][i % N] =
              fma(values[i / N][i % N], load<Floats>(scales_ + at), load<Floats>(offsets_ + at));
        }
      } else {
        OCTAVO_UNROLL
        for (int i = 0; i < 4; ++i) y[i / N][i % N] = values[i / N][i % N] * scale_;
      }
      if (is_float_) {
        OCTAVO_UNROLL
        for (int g = 0; g < kGroup; ++g) store_floats(first_ + places[g] * step_, y[g], count_);
        return;
      }
      Floats all[4];
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) all[i] = y[i / N][i % N];
      const Bytes bytes = may_be_nan_ ? writer_.convert_any(all) : writer_.convert(all);
      [&]<int... kRow>(std::integer_sequence<int, kRow...>) __attribute__((always_inline)) {
        (store_part<kRow * N * kLanes>(first_ + places[kRow] * step_, bytes, count_), ...);
      }(std::make_integer_sequence<int, kGroup>());
    }

   private:
    ByteWriter writer_;
    const float *scales_, *offsets_;
    uint8_t* first_;
    int64_t step_;
    float scale_;
    int64_t count_;
    bool is_float_, may_be_nan_;
  };

  template <class Activate>
  __attribute__((noinline)) static void any_rows(const EpilogueArgs& args, const Block& shared,
                                                 Activate activate_rows) {
    const Block tile = shared;
    const Combine combine = args.combine;
    const bool may_be_nan = (!tile.are_integers && tile.element == Element::Float32) ||
                            (combine != Combine::None && args.operand.element == Element::Float32);
    const bool has_two = args.output_count > 1;
    const Target first(args.outputs[0], tile, may_be_nan), second(args.outputs[has_two], tile, may_be_nan);
    const Source sums(
        {tile.sums, tile.pitch, tile.are_integers ? Element::Float32 : tile.element, tile.zero_point}, 0),
        operand(args.operand, combine == Combine::None ? 0 : tile.first_channel);
    const float* biases = args.bias + tile.first_channel;
    const int64_t bias_pitch = args.channel_pitch, share = args.rows_per_operand_row;
    const float operand_scale = args.operand.scale;
    Row multiplier;
    load_row(multiplier, args.multiplier + tile.first_channel);
    int64_t operand_row = 0;
    const auto combine_with = [&](int64_t row, Row& y) __attribute__((always_inline)) {
      if (share == 1) {
        operand_row = row;
      } else if (static_cast<uint64_t>(row - operand_row * share) >= static_cast<uint64_t>(share)) {
        operand_row = row / share;
      }
      Row x;
      operand.read(operand_row, x);
      if (combine == Combine::MultiplyAfterActivation) {
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) y[i] *= x[i] * operand_scale;
      } else {
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) y[i] = fma(x[i], floats(operand_scale), y[i]);
      }
    };
    for (int64_t next = 0; next < tile.row_count;) {
      if (tile.rows[next] < 0) {
        ++next;
        continue;
      }
      // A group that finds too few rows takes one again.
      int64_t taken[kGroup], places[kGroup];
      OCTAVO_UNROLL
      for (int g = 0; g < kGroup; ++g, ++next) {
        taken[g] = g == 0 || (next < tile.row_count && tile.rows[next] >= 0) ? next : taken[0];
        places[g] = tile.rows[taken[g]];
      }
      Rows y;
      if (tile.are_integers) {
        OCTAVO_UNROLL
        for (int i = 0; i < 4; ++i)
          y[i / N][i % N] = to_floats(load<Ints>(sums[taken[i / N]] + i % N * kVectorBytes));
      } else {
        OCTAVO_UNROLL
        for (int g = 0; g < kGroup; ++g) sums.read(taken[g], y[g]);
      }
      OCTAVO_UNROLL
      for (int g = 0; g < kGroup; ++g) {
        const float* bias = biases + tile.borders[taken[g]] * bias_pitch;
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) y[g][i] = fma(y[g][i], multiplier[i], load<Floats>(bias + i * kLanes));
      }
      const auto combine_group = [&]() __attribute__((always_inline)) {
        OCTAVO_UNROLL
        for (int g = 0; g < kGroup; ++g) combine_with(tile.first_row + places[g], y[g]);
      };
      if (combine == Combine::Add) combine_group();
      activate_rows(y);
      if (combine > Combine::Add) combine_group();
      first.write(places, y);
      if (has_two) second.write(places, y);
    }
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
