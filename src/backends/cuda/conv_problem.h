#pragma once

#include <vector>

#include "backends/cuda/kernels/conv.h"
#include "ir/layer.h"

namespace octavo::cuda {

Axis axis_of(const ir::Window& window);

inline bool is_depthwise(const ir::ConvGeometry& g) {
  return g.group_inputs() == 1 && g.group_outputs() == 1 && !g.transposed;
}

/// An ordinary convolution that one launch computes.
struct ConvProblem {
  ConvShape shape;
  /// For each of its taps along an axis, the layer's, or -1 for a tap whose weights are zero.
  std::vector<int64_t> taps_y, taps_x;
  int64_t layer_kernel_width = 1;

  /// The layer's tap for one of this problem's, or -1.
  int64_t layer_tap(int tap) const;
  /// Names the taps, for the key of packed weights.
  std::string tap_key() const;
};

/// The layer itself, or for a transposed convolution one problem for each phase of its stride, so that no
/// inserted zero is ever multiplied. The span is a multiple of `span_multiple`.
std::vector<ConvProblem> conv_problems(const ir::ConvGeometry& geometry, int span_multiple = 16);

/// Kernels count the depth in bytes, so to them an input of FP16 has twice its channels.
ir::ConvGeometry geometry_in_bytes(const ir::ConvLayer& conv);

/// The most bytes, up to 16, in which every pixel of an FP16 value can be loaded with nothing left over.
int piece_of_halves(const ir::Value& value);

/// Whether a tile of this many columns reads one span of input channels.
bool tile_suits_groups(const ir::ConvGeometry& geometry, int columns);

ByteInput byte_input(const ir::Value& value, const std::byte* address = nullptr);

}  // namespace octavo::cuda
