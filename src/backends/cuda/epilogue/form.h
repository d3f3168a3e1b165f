#pragma once

#include "ir/epilogue.h"

namespace octavo::cuda {

/// An epilogue's per-channel tables. Bias is the last, as it has a row for each border class.
enum class Table : int32_t { Multiplier, FirstScale, FirstOffset, SecondScale, SecondOffset, Bias };

/// All that the code of an epilogue depends on, for a kernel template.
struct EpilogueForm {
  struct Tensor {
    ir::Element element = ir::Element::Int8;
    /// The elements of one access: a power of two that divides the run, the pitch and the padded channels.
    int vector = 1;

    constexpr int element_bytes() const {
      return element == ir::Element::Float32 ? 4 : element == ir::Element::Float16 ? 2 : 1;
    }
  };
  enum class Scaling : int32_t { None, Uniform, ByChannel };
  struct Output {
    Tensor tensor;
    Scaling scaling = Scaling::None;
    /// A zero point of 128 or -128 needs no addition: the result is packed with the other sign, and flipped.
    int has_zero_point = false, flips_sign = false;

    constexpr bool packs_signed() const { return (tensor.element == ir::Element::Int8) != (flips_sign != 0); }
  };

  /// A thread holds runs of this many neighbouring channels, and the four threads of a quad take turns.
  int run = 1;
  int has_border_classes = false;
  ir::ActivationKind activation = ir::ActivationKind::Identity;
  /// For a clamp. A bound of zero below becomes part of the conversion to bytes, on GPUs that can do that.
  int has_upper_bound = false, is_relu = false;
  ir::Combine combine = ir::Combine::None;
  Tensor operand;
  /// Whether several rows share one row of the operand.
  int shares_operand = false;
  int output_count = 1;
  Output outputs[2];

  constexpr bool maps_output(int index) const {
    return index < output_count && outputs[index].scaling == Scaling::ByChannel;
  }
  constexpr bool reads(Table table) const {
    return table == Table::Multiplier || table == Table::Bias || maps_output(table >= Table::SecondScale);
  }

  /// The `index`th channel of a thread, counted from its first.
  constexpr int channel_of(int index) const { return index / run * 4 * run + index % run; }
  /// The channel that a column of the packed weights computes, counted like it from the start of a fragment.
  constexpr int channel_of_column(int column) const {
    return column % 8 / 2 * run + channel_of(column / 8 * 2 + column % 2);
  }
};

}  // namespace octavo::cuda
