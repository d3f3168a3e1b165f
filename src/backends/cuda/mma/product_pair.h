#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

/// Two matrix products, of which the second reads the first's 8-bit result, the *hidden* tensor. The
/// first's operand may be the result of a third, the *shortcut*.
struct PairForm {
  /// The bytes of a block of weights: one fragment's columns by as much depth.
  static constexpr int kBlockBytes = kFragmentColumns * kFragmentColumns;

  int warps = 4, fragments = 1, blocks = 1, stages = 2;
  /// Whether there is a stage for each fragment of hidden channels, so that the weights are loaded once.
  int keeps_weights = false;
  /// The input channels of the shortcut and the first, and the second's outputs, in units of 64.
  int shortcut_inputs = 0, inputs = 1, outputs = 1;
  int is_shortcut_signed = false, is_input_signed = false, is_hidden_signed = false, stores_hidden = false;
  EpilogueForm shortcut, first, second;

  /// A warp takes a *strip* of this many rows at a time.
  constexpr int strip_rows() const { return 16 * fragments; }
  /// The weights of all for one fragment of hidden channels.
  constexpr int stage_bytes() const { return (shortcut_inputs + inputs + outputs) * kBlockBytes; }
};

struct PairArgs {
  ByteInput shortcut_input, input;
  /// Stage after stage.
  const uint8_t* weights = nullptr;
  /// A warp takes several only if the weights are kept.
  int strips = 0;
  int rows = 0, shortcut_inputs = 0, inputs = 0, hidden = 0, outputs = 0;
  bool backwards = false;
  ir::EpilogueArgs shortcut, first, second;
};

}  // namespace octavo::cuda
