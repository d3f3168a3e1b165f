#pragma once

#include <map>
#include <optional>

#include "base/random.h"
#include "ir/program.h"

namespace octavo::test {

using ir::ValueId;

/// The form of a test epilogue. Its numbers are random, and chosen so that results spread over the output's
/// range.
struct EpilogueForm {
  DType output = DType::Int8;
  ir::Activation activation = {ir::ActivationKind::Clamp, 0, INFINITY};
  ir::Combine combine = ir::Combine::None;
  /// An existing value, or else a new input of `operand_type`.
  ValueId operand = ir::kNoValue;
  DType operand_type = DType::Int8;
  /// Whether the output's scale is 1 and its zero point 0.
  bool folded = true;
  bool per_channel_output = false;
  std::optional<DType> second_output;
  /// Extra elements in each row of the outputs, which must stay untouched, as in a slice of a Concat.
  int64_t extra_pitch = 0;
  /// Of the first output, in place of a random one or 0.
  std::optional<int32_t> zero_point;
};

/// One spatial axis, before the input is known.
struct AxisForm {
  int64_t kernel = 1, stride = 1, pad_begin = 0, pad_end = 0, dilation = 1;
};

struct ConvForm {
  int64_t output_channels = 16;
  AxisForm height, width;
  int64_t groups = 1;
  bool transposed = false;
  /// Every weight this value, for worst cases.
  std::optional<int8_t> every_weight;
};

inline ConvForm square_conv(int64_t output_channels, int64_t kernel, int64_t stride = 1) {
  const AxisForm axis{kernel, stride, kernel / 2, kernel / 2};
  return {output_channels, axis, axis};
}

/// Writes small programs, with random weights and inputs, for kernels to be tested on. Shapes are NCHW.
class ProgramMaker {
 public:
  explicit ProgramMaker(uint64_t seed) : random(seed) {}

  /// Random over the whole range of an 8-bit type, or over its non-negative half.
  ValueId input(ir::Value value);
  ValueId input(DType type, Shape shape, int32_t zero_point = 0, bool non_negative = false);

  /// Gives an input the pitch of a slice of a Concat.
  void widen(ValueId input) { program.values[input].pitch = round_up(program[input].pitch, 16) + 32; }

  // Each returns its first output.
  ValueId conv(ValueId input, const ConvForm& form, const EpilogueForm& epilogue = {});
  ValueId pool(ValueId input, ir::PoolLayer::Kind kind, AxisForm height, AxisForm width,
               const EpilogueForm& epilogue);
  /// With random taps, `taps` along each axis.
  ValueId resample(ValueId input, int64_t height, int64_t width, int64_t taps, const EpilogueForm& epilogue);
  ValueId pointwise(ValueId input, int64_t channel_axis, const EpilogueForm& epilogue);
  ValueId norm(ValueId input, bool centred, const EpilogueForm& epilogue);
  /// Gives the layer, which has its sizes, new inputs with Q, K and V packed in one of the given type.
  ValueId attention(ir::AttentionLayer layer, size_t masks, const EpilogueForm& epilogue,
                    DType type = DType::Float32, bool shuffles_tokens = true);
  /// Makes the last layer's epilogue a plain copy, as that of a max pool between equal scales is.
  void make_last_a_copy();

  /// Any form at all.
  EpilogueForm random_epilogue();

  /// What no layer reads becomes an output.
  const ir::Program& finish();

  Random random;
  ir::Program program;
  std::map<ValueId, Tensor> data;

 private:
  ir::Epilogue epilogue(const EpilogueForm& form, const Shape& shape, int64_t channel_axis,
                        double accumulator_spread);
  std::vector<float> uniform(int64_t count, double low, double high);
};

}  // namespace octavo::test
