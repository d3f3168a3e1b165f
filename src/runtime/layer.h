#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/node.h"
#include "ops/window.h"
#include "runtime/epilogue.h"
#include "runtime/value.h"

namespace octavo::runtime {

using ops::Window;

/// The arithmetic of epilogue.h, as data. All scales are already folded in on the host; only zero points are
/// taken from the values. Where the activation allows, the output's scale is folded into the multiplier too,
/// so the commonest epilogue has an output scale of exactly 1, and a kernel may skip that product.
struct Epilogue {
  struct Output {
    ValueId value = kNoValue;
    float scale = 1;
    /// Both empty, or one entry a channel.
    std::vector<float> channel_scale;
    std::vector<float> channel_offset;
  };

  /// One entry a channel.
  std::vector<float> multiplier;
  /// One entry a channel for each border class.
  std::vector<float> bias;
  /// For a convolution with several border classes: one entry an output row, and one an output column.
  std::vector<int32_t> row_class;
  std::vector<int32_t> column_class;

  Combine combine = Combine::None;
  /// It has the channels of the result, and its rows or, for a per-image gate, a whole fraction of them.
  ValueId operand = kNoValue;
  float operand_scale = 1;

  Activation activation;
  std::vector<float> slope;

  /// One or two, with the same channel axis.
  std::vector<Output> outputs;
};

struct ConvGeometry {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  Window height;
  Window width;
  bool transposed = false;

  int64_t group_inputs() const { return input_channels / groups; }
  int64_t group_outputs() const { return output_channels / groups; }
  int64_t taps() const { return height.kernel * width.kernel; }
  int64_t output_rows() const { return batch * height.output * width.output; }
  /// Whether each output row is a product with the same input row, and nothing else.
  bool is_matrix_product() const;
  int64_t macs() const;
};

/// Weights where the model left them, so that only a back end's packing ever copies them.
struct ConvWeights {
  /// Int8, symmetric, or Float32.
  Tensor tensor;
  int64_t group_stride = 0;
  int64_t output_stride = 0;
  int64_t input_stride = 0;
  /// Identifies the elements, the strides and the shape: the content key for WeightCache.
  uint64_t digest = 0;

  /// Channels count within their group; tap = y * width.kernel + x.
  int64_t index(int64_t group, int64_t output, int64_t input, int64_t tap) const {
    return group * group_stride + output * output_stride + input * input_stride + tap;
  }
};

/// Conv's weights are [outputs, inputs, taps], and so are Gemm's with transB. ConvTranspose's and MatMul's
/// are [inputs, outputs, taps].
enum class WeightOrder { OutputsFirst, InputsFirst };
ConvWeights view_weights(Tensor tensor, WeightOrder order, const ConvGeometry& geometry);

/// A convolution, a transposed one, or a matrix product (a 1x1 convolution whose width is its rows).
/// The accumulator is the sum of stored input times weight over the taps inside the image. With Int8 weights
/// the input is 8-bit and the sum is exact in INT32; its zero point is already in the epilogue's bias. The
/// input and an 8-bit output have at least padded_pitch.
struct ConvLayer {
  ValueId input = kNoValue;
  ConvGeometry geometry;
  ConvWeights weights;
  Epilogue epilogue;
};

/// The accumulator is the largest of the elements inside the image, less the zero point; or the sum of them,
/// each less the zero point, rounded to float and divided by their count. A global pool has one window.
struct PoolLayer {
  enum class Kind { Max, Average, AverageWithPadding };

  ValueId input = kNoValue;
  Kind kind = Kind::Max;
  int64_t batch = 1;
  Window height;
  Window width;
  Epilogue epilogue;
};

/// The count that an average divides by is the product of this over both axes.
OCTAVO_HOST_DEVICE int64_t averaged_taps(const Window& window, int64_t position, bool with_padding) {
  const int64_t first = with_padding ? -window.pad_begin : 0;
  const int64_t last = window.input + (with_padding ? window.pad_end : 0);
  int64_t count = 0;
  for (int64_t tap = 0; tap < window.kernel; ++tap) {
    const int64_t at = position * window.stride - window.pad_begin + tap * window.dilation;
    count += at >= first && at < last;
  }
  return count;
}

/// The accumulator is the input's element less its zero point. This is every conversion of type or layout,
/// and every activation or addition that no other layer absorbed. Input and outputs have one shape; if their
/// channel axes differ, one side is a plain_value. The epilogue's channels are the outputs'.
struct PointwiseLayer {
  ValueId input = kNoValue;
  Epilogue epilogue;
};

/// One ONNX node on plain values. kNoValue is an optional input or output left out; captures follow the
/// inputs.
struct NodeLayer {
  Node node;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

/// A unit of fused work.
struct Layer {
  std::string name;
  /// The user's ONNX nodes that it stands for.
  std::vector<std::string> nodes;
  std::variant<ConvLayer, PoolLayer, PointwiseLayer, NodeLayer> work;
  int64_t macs = 0;
  /// For a product that runs in float, why.
  std::string float_reason;

  template <class Work>
  const Work* as() const {
    return std::get_if<Work>(&work);
  }
  /// Null for a NodeLayer.
  const Epilogue* epilogue() const;
  std::vector<ValueId> reads() const;
  std::vector<ValueId> writes() const;
};

}  // namespace octavo::runtime
