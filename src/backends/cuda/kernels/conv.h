#pragma once

// What the convolution kernels share. They see a matrix product: a row is an output pixel, a column an output
// channel, and the depth runs over the taps, with `span` input channels for each.

#include "backends/cuda/kernels/common.h"
#include "ir/epilogue.h"

namespace octavo::cuda {

/// The columns of the unit in which weights are ordered and results finished: a warp's 16 x 64 fragment.
inline constexpr int kFragmentColumns = 64;
/// Packed weights are [depth / kPanelDepth][column][kPanelDepth bytes], in the 128-byte swizzle of wgmma.
inline constexpr int kPanelDepth = 128;

/// The byte offset of 16-byte `chunk` in `row` of a panel.
OCTAVO_HOST_DEVICE int panel_offset(int row, int chunk) {
  return row * kPanelDepth + ((chunk ^ (row & 7)) << 4);
}

/// Where the positions along one axis lie in the layer's output. A transposed convolution is several ordinary
/// ones, whose results interleave.
struct Interleaving {
  int first = 0, step = 1, size = 1;
};

struct ConvShape {
  int rows = 0;
  int columns = 0;
  Axis height, width;
  Divisor kernel_width;
  Divisor span;
  Interleaving along_y, along_x;
  bool interleaved = false;

  /// A fragment's columns read only the `span` input channels from first_input() on, which cover their
  /// groups.
  Divisor group_outputs;
  int group_inputs = 0;
  int last_first_input = 0;

  OCTAVO_HOST_DEVICE int taps() const { return height.kernel * width.kernel; }
  OCTAVO_HOST_DEVICE int depth() const { return taps() * span.value(); }
  OCTAVO_HOST_DEVICE int panels() const { return ceil_div(depth(), kPanelDepth); }
  OCTAVO_HOST_DEVICE int padded_columns() const { return round_up(columns, kFragmentColumns); }
  OCTAVO_HOST_DEVICE int first_input(int column) const {
    const int first = group_outputs.divide(column).quotient * group_inputs & ~15;
    return first < last_first_input ? first : last_first_input;
  }

  OCTAVO_HOST_DEVICE Pixel output_pixel(int row) const {
    const Pixel at = pixel_of(row, height, width);
    return {at.image, along_y.first + at.y * along_y.step, along_x.first + at.x * along_x.step};
  }
  OCTAVO_HOST_DEVICE int output_row(int row) const {
    if (!interleaved) return row;
    const Pixel at = output_pixel(row);
    return (at.image * along_y.size + at.y) * along_x.size + at.x;
  }
};

struct ByteInput {
  const uint8_t* data = nullptr;
  int pitch = 0;
  bool is_signed = false;
};

enum class Saturation : int32_t { Signed, SignedRelu, Unsigned };

/// The multipliers and biases of two neighbouring columns.
struct alignas(16) ScalePair {
  float multiplier[2], bias[2];
};
inline constexpr int kScalePairsPerFragment = kFragmentColumns / 2;

/// The commonest epilogue, which has code of its own: scale, bias, an optional 8-bit residual, an optional
/// ReLU, and one 8-bit output with no zero point.
struct Requantization {
  /// In the order of the weights' columns.
  const ScalePair* scales = nullptr;
  uint8_t* output = nullptr;
  int output_pitch = 0;
  Saturation saturation = Saturation::Signed;

  const uint8_t* residual = nullptr;
  bool has_residual = false;
  int residual_pitch = 0;
  float residual_scale = 0;
  /// Bits to flip so that the residual's bytes are unsigned, and 2^23 plus their zero point after that.
  uint32_t residual_flip = 0;
  float residual_offset = 0;
};

/// The forms of epilogue that have code of their own. General can do the work of any.
enum class EpilogueKind {
  Requantize,
  /// Any activation and output scale, to one 8-bit output, with no operand.
  Activate,
  /// An optional residual that is not FP16 and an optional clamp, to one FP32 output. A second may be 8-bit.
  Float,
  /// An optional FP16 residual and an optional clamp, to one FP16 output. A second may be 8-bit.
  Half,
  General,
  /// Any, in a kernel that is compiled for its EpilogueForm.
  Formed,
};

/// Whether EpilogueKind::Activate has code for this activation alone. Its output scales then take values to
/// signed bytes, zero point and all: one of these may be a step off in any case.
OCTAVO_HOST_DEVICE bool has_straight_code(ir::ActivationKind kind) {
  return kind == ir::ActivationKind::Gelu || kind == ir::ActivationKind::Silu;
}

/// Any epilogue at all.
struct GeneralEpilogue {
  ir::EpilogueArgs args;
  /// A thread of a fragment holds four quads of channels, this far apart: 4 makes 16 bytes of an 8-bit output
  /// contiguous, and 16 makes the threads of a quad write 64 contiguous bytes of a float one.
  int quad_step = 4;
  /// For EpilogueKind::Activate and Formed: each column's scale and offset, for each output that needs them.
  const ScalePair* output_scales = nullptr;
};

/// In place of a quad_step, for EpilogueKind::Half: a thread holds two runs of 8 channels, 32 apart.
inline constexpr int kHalfOrder = 0;

/// The channel that a column of the packed weights computes.
inline int channel_of_column(int column, int quad_step) {
  const int thread = column % 8 / 2, index = column % kFragmentColumns / 8 * 2 + column % 2;
  if (quad_step == kHalfOrder)
    return column - column % kFragmentColumns + index / 8 * 32 + thread * 8 + index % 8;
  const int first = column / kFragmentColumns * kFragmentColumns + thread * (quad_step == 4 ? 16 : 4);
  return first + index / 4 * quad_step + index % 4;
}

/// A kernel is compiled for one of the two. The general one too takes its scales from the Requantization.
struct ConvEpilogue {
  Requantization requantization;
  GeneralEpilogue general;
};

}  // namespace octavo::cuda
