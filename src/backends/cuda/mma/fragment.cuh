#pragma once

// Finishes the sums that tensor cores leave in registers. A warp's fragment is 16 rows by 64 columns, of
// which a thread holds 32: sums[4 * j + 2 * half + e] is row lane / 4 + 8 * half and column 8 * j + 2 * (lane
// % 4) + e. The weights' columns are packed in such an order that a thread's 16 are neighbouring channels, so
// results go from registers to memory as whole vectors.

#include "backends/cuda/epilogue/run.cuh"
#include "backends/cuda/kernels/conv.h"
#include "backends/cuda/mma/half_mma.cuh"

namespace octavo::cuda {

inline constexpr int kFragmentSums = 32;

/// The place among a thread's sums of its `channel`th channel in one of its two rows.
OCTAVO_DEVICE constexpr int sum_index(int half, int channel) {
  return channel / 2 * 4 + half * 2 + channel % 2;
}

/// A thread's 16 bytes in each of its two rows.
struct FragmentBytes {
  uint4 rows[2];
};

/// A thread's two rows in the output, or kNoRow.
struct FragmentRows {
  int rows[2];

  /// From its rows in the product.
  static OCTAVO_DEVICE FragmentRows of(const ConvShape& shape, int upper, int lower) {
    FragmentRows placed{{upper, lower}};
    if (shape.interleaved)
      placed = {{shape.output_row(min(upper, shape.rows)), shape.output_row(min(lower, shape.rows))}};
    return {{upper < shape.rows ? placed.rows[0] : kNoRow, lower < shape.rows ? placed.rows[1] : kNoRow}};
  }
  /// From the fragment's first row in the product.
  static OCTAVO_DEVICE FragmentRows at(const ConvShape& shape, int first) {
    return of(shape, first + lane_index() / 4, first + lane_index() / 4 + 8);
  }
};

/// The first of a thread's 16 channels in the fragment that starts at `column`.
OCTAVO_DEVICE int first_channel(int column) { return column + lane_index() % 4 * 16; }

OCTAVO_DEVICE FragmentBytes load_residual(const Requantization& how, const FragmentRows& at, int column,
                                          int columns) {
  FragmentBytes bytes{};
  const int channel = first_channel(column);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (how.has_residual && at.rows[half] != kNoRow && channel < columns)
      bytes.rows[half] = load_streaming(how.residual + int64_t{at.rows[half]} * how.residual_pitch + channel);
  }
  return bytes;
}

OCTAVO_DEVICE void store_fragment(const Requantization& how, const FragmentRows& at, int column, int columns,
                                  const FragmentBytes& bytes) {
  const int channel = first_channel(column);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    store_if(at.rows[half] != kNoRow && channel < columns,
             how.output + int64_t{at.rows[half]} * how.output_pitch + channel, bytes.rows[half]);
  }
}

template <Saturation kSaturation>
OCTAVO_DEVICE FragmentBytes saturate(const float (&values)[2][16]) {
  const auto word = [&](int half, int quad) {
    const auto at = [&](int i) {
      const float value = values[half][4 * quad + i];
      return kSaturation == Saturation::SignedRelu ? fmaxf(value, 0) : value;
    };
    return pack_bytes < kSaturation != Saturation::Unsigned > (at(0), at(1), at(2), at(3));
  };
  return {
      {{word(0, 0), word(0, 1), word(0, 2), word(0, 3)}, {word(1, 0), word(1, 1), word(1, 2), word(1, 3)}}};
}

OCTAVO_DEVICE FragmentBytes saturate(Saturation saturation, const float (&values)[2][16]) {
  if (saturation == Saturation::SignedRelu) return saturate<Saturation::SignedRelu>(values);
  if (saturation == Saturation::Unsigned) return saturate<Saturation::Unsigned>(values);
  return saturate<Saturation::Signed>(values);
}

OCTAVO_DEVICE void convert_sums(const int* sums, float (&values)[2][16]) {
  for_each_value(
      values, [&](float& value, int half, int i) { value = static_cast<float>(sums[sum_index(half, i)]); });
}

/// `scales` are the fragment's.
OCTAVO_DEVICE void apply_scales(const ScalePair* scales, float (&values)[2][16]) {
#pragma unroll
  for (int pair = 0; pair < 8; ++pair) {
    const ScalePair scale = scales[4 * pair + lane_index() % 4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float& value = values[i / 2][2 * pair + i % 2];
      value = fmaf(value, scale.multiplier[i % 2], scale.bias[i % 2]);
    }
  }
}

/// `scales` are the fragment's. `residual` is null for a kernel that never has one.
OCTAVO_DEVICE FragmentBytes requantize(const Requantization& how, const int* sums, const ScalePair* scales,
                                       const FragmentBytes* residual = nullptr) {
  float values[2][16];
  convert_sums(sums, values);
  apply_scales(scales, values);
  if (residual && how.has_residual) {
    for_each_value(values, [&](float& value, int half, int i) {
      const uint32_t word = word_of(residual->rows[half], i / 4) ^ how.residual_flip;
      value = fmaf(biased_byte(word, i % 4) - how.residual_offset, how.residual_scale, value);
    });
  }
  return saturate(how.saturation, values);
}

/// Converts the `wanted`th fragment of `sums`, by a tree of branches: registers cannot be indexed.
template <int kBegin, int kEnd>
OCTAVO_DEVICE void select_fragment(const int* sums, int wanted, float (&values)[2][16]) {
  if constexpr (kEnd - kBegin == 1) {
    for_each_value(values, [&](float& value, int half, int i) {
      // Volatile, or the compiler converts every fragment ahead of the loop.
      asm volatile("cvt.rn.f32.s32 %0, %1;"
                   : "=f"(value)
                   : "r"(sums[kBegin * kFragmentSums + sum_index(half, i)]));
    });
  } else if (wanted < (kBegin + kEnd) / 2) {
    select_fragment<kBegin, (kBegin + kEnd) / 2>(sums, wanted, values);
  } else {
    select_fragment<(kBegin + kEnd) / 2, kEnd>(sums, wanted, values);
  }
}

/// Applies the general epilogue to kDown x kAcross fragments, row-major in `sums`, whose first column is
/// `column` and whose scales start at `scales`. row_of(down, half) is a thread's row in the product, which
/// may be past the end. This is a loop, so that a kernel holds one copy of the epilogue's code.
template <int kDown, int kAcross, class RowOf>
OCTAVO_DEVICE void finish_fragments(const GeneralEpilogue& epilogue, const ConvShape& shape, const int* sums,
                                    int column, const ScalePair* scales, RowOf row_of) {
  const ir::EpilogueArgs& args = epilogue.args;
  const int first = column + lane_index() % 4 * (epilogue.quad_step == 4 ? 16 : 4);
#pragma unroll 1
  for (uint32_t index = 0; index < kDown * kAcross; ++index) {
    float values[2][16];
    select_fragment<0, kDown * kAcross>(sums, index, values);
    const int rows[] = {row_of(index / kAcross, 0), row_of(index / kAcross, 1)}, across = index % kAcross;
    const FragmentRows placed = FragmentRows::of(shape, rows[0], rows[1]);
    const Runs<2> runs{{placed.rows[0], placed.rows[1]},
                       first + across * kFragmentColumns,
                       shape.columns,
                       epilogue.quad_step};
    if (runs.channel >= shape.columns) continue;

    if (args.row_class) {
      const ScalePair* pairs = scales + across * kScalePairsPerFragment + lane_index() % 4;
      float biases[2][16];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Pixel at = shape.output_pixel(min(rows[half], shape.rows - 1));
        load_channels(args.bias + ir::border_class(args, at.y, at.x) * args.channel_pitch, runs.at_row(0),
                      biases[half]);
      }
      for_each_value(values, [&](float& value, int half, int i) {
        value = fmaf(value, pairs[i / 2 * 4].multiplier[i % 2], biases[half][i]);
      });
    } else {
      apply_scales(scales + across * kScalePairsPerFragment, values);
    }
    finish_biased(args, runs, values);
  }
}

/// Adds 32 bytes of depth to 16 columns of kDown fragments, whose sums are `pitch` apart.
template <bool kSigned, int kDown, class Sum>
OCTAVO_DEVICE void multiply_columns(Sum* sums, int pitch, const uint4 (&activations)[kDown],
                                    const uint4& weights) {
#pragma unroll
  for (int i = 0; i < kMmaPasses * kDown; ++i) {
    const int pass = i / kDown, down = i % kDown;
    mma_pass<kSigned>(pass, sums + down * pitch, activations[down], weights.x, weights.y);
    mma_pass<kSigned>(pass, sums + down * pitch + 4, activations[down], weights.z, weights.w);
  }
}

/// Adds 32 bytes of depth to kDown fragments, one above the other. weights_at(column, chunk) is the shared
/// address of either 16 of those bytes in one of the 64 columns.
template <bool kSigned, int kDown, class WeightsAt>
OCTAVO_DEVICE void multiply_fragments(int* sums, const uint4 (&activations)[kDown], WeightsAt weights_at) {
  const int lane = lane_index();
#pragma unroll
  for (int j = 0; j < 8; j += 2) {
    const uint4 weights = load_matrices(weights_at(8 * j + lane % 8 + lane / 16 * 8, lane / 8 % 2));
    multiply_columns<kSigned>(sums + 4 * j, kFragmentSums, activations, weights);
  }
}

}  // namespace octavo::cuda
