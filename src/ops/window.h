#pragma once

#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "graph/node.h"

namespace octavo::ops {

/// One spatial axis of a convolution or a pool, with auto_pad, ceil_mode and output_padding resolved.
struct Window {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  /// The input position that `tap` reads for an output position, or -1 in the padding.
  OCTAVO_HOST_DEVICE int64_t source(int64_t position, int64_t tap) const {
    const int64_t at = position * stride - pad_begin + tap * dilation;
    return at >= 0 && at < input ? at : -1;
  }

  /// The same for a transposed convolution, where -1 also means that the tap falls between inputs.
  OCTAVO_HOST_DEVICE int64_t transposed_source(int64_t position, int64_t tap) const {
    const int64_t at = position + pad_begin - tap * dilation;
    return at >= 0 && at % stride == 0 && at / stride < input ? at / stride : -1;
  }
};

/// The windows of a Conv, ConvTranspose, MaxPool or AveragePool node, given the spatial dimensions of its
/// input and kernel. A dynamic input gives a dynamic output. Refuses attributes that make no sense.
std::vector<Window> windows_of(const Node& node, std::span<const int64_t> input,
                               std::span<const int64_t> kernel);

/// For one row-major position of the output, the offset in an input plane that each tap reads, or -1.
void tap_offsets(std::span<const Window> windows, bool transposed, int64_t position,
                 std::span<int64_t> offsets);

}  // namespace octavo::ops
