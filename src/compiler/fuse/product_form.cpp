#include "compiler/fuse/product_form.h"

#include <algorithm>

#include "base/error.h"
#include "ops/weight_memo.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

using ir::WeightOrder;

std::optional<ProductForm> convolution_form(const Node& node, const GraphFacts& facts) {
  const Shape &input = facts.shape(node.inputs[0]), &weights = facts.shape(node.inputs[1]);
  if (input.size() > 5) return std::nullopt;
  auto windows = ops::windows_of(node, std::span(input).subspan(2), std::span(weights).subspan(2));
  if (windows.size() == 3) {
    windows[1].kernel *= windows[0].kernel;
    windows[1].stride *= windows[0].stride;
    windows.erase(windows.begin());
  }
  const bool transposed = node.op == "ConvTranspose";
  return ProductForm{
      .geometry = {input[0], input[1], facts.shape(node.outputs[0])[1], node.integer("group", 1),
                   windows.size() == 2 ? windows[0] : ops::Window{}, windows.back(), transposed},
      .order = transposed ? WeightOrder::InputsFirst : WeightOrder::OutputsFirst,
      .weight_axis = transposed ? 1 : 0,
      .is_volume = input.size() == 5};
}

std::optional<ProductForm> matrix_form(const Node& node, const GraphFacts& facts) {
  const Shape& input = facts.shape(node.inputs[0]);
  if (facts.rank(node.inputs[1]) != 2 || node.integer("transA", 0) != 0) return std::nullopt;
  const bool outputs_first = node.integer("transB", 0) != 0;
  const int64_t rows = element_count(input) / input.back();
  return ProductForm{.geometry = {.input_channels = input.back(),
                                  .output_channels = facts.shape(node.outputs[0]).back(),
                                  .width = {rows, rows}},
                     .order = outputs_first ? WeightOrder::OutputsFirst : WeightOrder::InputsFirst,
                     .axis = std::ssize(input) - 1,
                     .weight_axis = outputs_first ? 0 : 1,
                     .gain = node.real("alpha", 1)};
}

// Signed weights with a zero point of 0, from any 8-bit weights that fit that form.
std::optional<Tensor> without_zero_point(const Tensor& weights, const std::vector<int64_t>& zero_points,
                                         int64_t axis) {
  if (weights.type() == DType::Int8 && std::ranges::count(zero_points, 0) == std::ssize(zero_points))
    return weights;
  const int64_t inner = strides_of(weights.shape())[axis];
  Tensor centred(DType::Int8, weights.shape());
  const std::vector<int64_t> stored = to_integers(weights);
  const auto out = centred.values<int8_t>();
  for (size_t i = 0; i < stored.size(); ++i) {
    const int64_t value = stored[i] - zero_points[i / inner % zero_points.size()];
    if (value < -128 || value > 127) return std::nullopt;
    out[i] = static_cast<int8_t>(value);
  }
  return centred;
}

}  // namespace

std::optional<ProductForm> product_form(const Node& node, const GraphFacts& facts) {
  const bool convolves = node.op == "Conv" || node.op == "ConvTranspose";
  if (!convolves && node.op != "Gemm" && node.op != "MatMul") return std::nullopt;
  if (!facts.is_real(node.inputs[0]) || !facts.is_real(node.outputs[0]) || !facts.is_constant(node.inputs[1]))
    return std::nullopt;
  auto form = convolves ? convolution_form(node, facts) : matrix_form(node, facts);
  if (!form) return std::nullopt;

  const int64_t channels = form->geometry.output_channels;
  form->bias.resize(channels);
  if (node.has_input(2)) {
    const Tensor* bias = facts.constant(node.inputs[2]);
    if (!bias || (bias->size() != 1 && (bias->size() != channels || bias->dim(-1) != channels)))
      return std::nullopt;
    const std::vector<float> values = to_floats(*bias);
    const double beta = node.real("beta", 1);
    for (int64_t c = 0; c < channels; ++c) form->bias[c] = values[values.size() == 1 ? 0 : c] * beta;
  }
  return form;
}

bool could_overflow(const ir::ConvGeometry& geometry) {
  constexpr int64_t kLargestProduct = 255 * 128;
  return geometry.group_inputs() * geometry.taps() > INT32_MAX / kLargestProduct;
}

std::variant<Int8Weights, ir::FloatReason> int8_weights(const Node& node, const ProductForm& form,
                                                        const GraphFacts& facts) {
  using ir::FloatReason;
  using enum FloatReason::Cause;
  const Node* dequantize = facts.producer(node.inputs[1], kDequantize);
  const bool input_quantized = facts.foldable_dequantize(node.inputs[0]);
  if (!dequantize && !input_quantized)
    return FloatReason{Unquantized, "neither its input nor its weights have Q/DQ"};
  if (!dequantize) return FloatReason{Weights, "its weights have no Q/DQ"};
  if (!input_quantized) return FloatReason{Input, "its input has no per-tensor 8-bit Q/DQ"};

  const Tensor& stored = *facts.constant(dequantize->inputs[0]);
  if (!is_8_bit(stored.type()))
    return FloatReason{Weights, fmt::format("its weights are {}", name_of(stored.type()))};
  const Tensor& scale = *facts.constant(dequantize->inputs[1]);
  if (scale.size() != 1 && (scale.rank() != 1 || normalise_axis(dequantize->integer("axis", 1),
                                                                stored.rank()) != form.weight_axis)) {
    return FloatReason{Weights, fmt::format("its weights' scales are not on the output channels, axis {}",
                                            form.weight_axis)};
  }
  if (could_overflow(form.geometry)) return FloatReason{Overflow, "its sums could overflow INT32"};
  const auto zero_points = dequantize->has_input(2) ? to_integers(*facts.constant(dequantize->inputs[2]))
                                                    : std::vector<int64_t>{0};
  auto weights = *ops::remembered(
      "signed", hash_bytes(std::as_bytes(std::span(zero_points)), form.weight_axis), {&stored, 1},
      [&] { return without_zero_point(stored, zero_points, form.weight_axis); });
  if (!weights) return FloatReason{Weights, "its weights are asymmetric"};

  const std::vector<float> given = to_floats(scale);
  std::vector<float> scales(form.geometry.output_channels);
  for (size_t c = 0; c < scales.size(); ++c) scales[c] = given[c % given.size()];
  return Int8Weights{std::move(*weights), std::move(scales)};
}

}  // namespace octavo::compiler
