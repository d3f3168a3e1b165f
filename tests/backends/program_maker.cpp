#include "backends/program_maker.h"

#include <algorithm>
#include <array>

#include "ir/border.h"
#include "support/checks.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::test {

using namespace ir;

namespace {

// The root mean square of random bytes.
constexpr double kByteSpread = 74;

double spread_of(DType type) { return is_8_bit(type) ? kByteSpread : 1; }

Window window_for(int64_t input, const AxisForm& axis, bool transposed) {
  const int64_t reach = (axis.kernel - 1) * axis.dilation + 1, padding = axis.pad_begin + axis.pad_end;
  const int64_t output =
      transposed ? (input - 1) * axis.stride + reach - padding : (input + padding - reach) / axis.stride + 1;
  return {input, output, axis.kernel, axis.stride, axis.dilation, axis.pad_begin, axis.pad_end};
}

}  // namespace

std::vector<float> ProgramMaker::uniform(int64_t count, double low, double high) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.uniform(low, high));
  return values;
}

ValueId ProgramMaker::input(Value value) {
  Tensor tensor = random_tensor(random, value.shape, value.type);
  if (value.lowest > -128 && value.type == DType::Int8) {
    for (int8_t& element : tensor.values<int8_t>()) {
      if (static_cast<float>(element) < value.lowest) element &= 0x7f;
    }
  }
  const ValueId id = program.add(std::move(value));
  program.inputs.push_back(id);
  data[id] = tensor;
  return id;
}

ValueId ProgramMaker::input(DType type, Shape shape, int32_t zero_point, bool non_negative) {
  Value value = channel_value("input", type, std::move(shape), 1);
  value.quantization.zero_point = zero_point;
  if (non_negative && type == DType::Int8) value.lowest = 0;
  return input(std::move(value));
}

Epilogue ProgramMaker::epilogue(const EpilogueForm& form, const Shape& shape, int64_t channel_axis,
                                double accumulator_spread) {
  const int64_t channels = shape[channel_axis];
  const bool folded = form.folded && is_8_bit(form.output) && !form.second_output;
  const double spread = folded ? 50 : 1.5;
  Epilogue result{
      .multiplier = uniform(channels, 0.5 * spread / accumulator_spread, 1.5 * spread / accumulator_spread),
      .bias = uniform(channels, -spread / 2, spread / 2),
      .combine = form.combine,
      .operand = form.operand,
      .activation = form.activation};
  if (form.activation.kind == ActivationKind::PRelu) result.slope = uniform(channels, -0.5, 0.5);
  if (form.combine != Combine::None) {
    if (form.operand == kNoValue) {
      Value operand = channel_value("operand", form.operand_type, shape, channel_axis);
      if (!form.folded && is_8_bit(operand.type))
        operand.quantization.zero_point = static_cast<int32_t>(random.integer(0, 100));
      result.operand = input(std::move(operand));
    }
    const double wanted = form.combine == Combine::MultiplyAfterActivation ? 1 : spread;
    result.operand_scale =
        static_cast<float>(random.uniform(0.3, 0.8) * wanted / spread_of(program[result.operand].type));
  }

  const auto add_output = [&](DType type) {
    Value value = channel_value("output", type, shape, channel_axis);
    if (form.extra_pitch > 0) value.pitch = round_up(value.pitch, 16) + form.extra_pitch;
    Epilogue::Output output;
    if (!folded && is_8_bit(type)) {
      output.scale = static_cast<float>(random.uniform(20, 40));
      value.quantization.zero_point = static_cast<int32_t>(random.integer(0, 60));
    }
    if (form.per_channel_output) {
      output.channel_scale = uniform(channels, output.scale / 2, output.scale);
      output.channel_offset = uniform(channels, -9, 9);
    }
    if (folded && !form.zero_point && !form.per_channel_output && form.combine <= Combine::Add &&
        form.activation.kind == ActivationKind::Clamp && form.activation.alpha >= 0)
      value.lowest = 0;
    output.value = program.add(std::move(value));
    result.outputs.push_back(std::move(output));
  };
  add_output(form.output);
  if (form.zero_point) program.values[result.outputs[0].value].quantization.zero_point = *form.zero_point;
  if (form.second_output) add_output(*form.second_output);
  return result;
}

ValueId ProgramMaker::conv(ValueId input, const ConvForm& form, const EpilogueForm& epilogue_form) {
  const Value source = program[input];
  const ConvGeometry geometry{source.shape[0],
                              source.shape[1],
                              form.output_channels,
                              form.groups,
                              window_for(source.shape[2], form.height, form.transposed),
                              window_for(source.shape[3], form.width, form.transposed),
                              form.transposed};
  const int64_t depth = geometry.group_inputs() * geometry.taps();
  const DType weight_type = is_8_bit(source.type) ? DType::Int8 : DType::Float32;
  Tensor weights = random_tensor(random, {form.output_channels * depth}, weight_type);
  double spread = std::sqrt(depth) * spread_of(source.type) * spread_of(weight_type);
  if (form.every_weight) {
    std::ranges::fill(weights.values<int8_t>(), *form.every_weight);
    spread = static_cast<double>(depth) * 255 * 128;
  }
  const WeightOrder order = form.transposed ? WeightOrder::InputsFirst : WeightOrder::OutputsFirst;
  const Shape shape{geometry.batch, form.output_channels, geometry.height.output, geometry.width.output};
  ConvLayer layer{input, geometry, view_weights(weights, order, geometry),
                  epilogue(epilogue_form, shape, 1, spread)};
  correct_for_stored_zero(
      layer, std::vector(geometry.input_channels, static_cast<float>(source.quantization.zero_point)));
  program.layers.push_back({.name = "conv", .work = std::move(layer), .macs = geometry.macs()});
  return program.layers.back().writes()[0];
}

ValueId ProgramMaker::pool(ValueId input, PoolLayer::Kind kind, AxisForm height, AxisForm width,
                           const EpilogueForm& form) {
  const Value source = program[input];
  PoolLayer layer{input, kind, source.shape[0], window_for(source.shape[2], height, false),
                  window_for(source.shape[3], width, false)};
  layer.epilogue = epilogue(form, {layer.batch, source.shape[1], layer.height.output, layer.width.output}, 1,
                            spread_of(source.type));
  program.layers.push_back({.name = "pool", .work = std::move(layer)});
  return program.layers.back().writes()[0];
}

ValueId ProgramMaker::resample(ValueId input, int64_t height, int64_t width, int64_t taps,
                               const EpilogueForm& form) {
  const Value source = program[input];
  const auto axis = [&](int64_t from, int64_t to) {
    ResampleLayer::Axis result{from, to, taps};
    for (const float weight : uniform(to * taps, -0.2, 0.8))
      result.taps.push_back({static_cast<int32_t>(random.integer(0, from - 1)), weight});
    // When enlarging, neighbouring outputs read the same inputs.
    for (int64_t i = 0; to > from && i < to * taps; ++i) {
      if (i / taps % 3 != 0) result.taps[i].source = result.taps[i - taps].source;
    }
    return result;
  };
  ResampleLayer layer{
      input, source.shape[0], axis(source.shape[2], height), axis(source.shape[3], width),
      epilogue(form, {source.shape[0], source.shape[1], height, width}, 1, spread_of(source.type))};
  program.layers.push_back({.name = "resample", .work = std::move(layer)});
  return program.layers.back().writes()[0];
}

ValueId ProgramMaker::pointwise(ValueId input, int64_t channel_axis, const EpilogueForm& form) {
  const Value source = program[input];
  PointwiseLayer layer{input, epilogue(form, source.shape, channel_axis, spread_of(source.type))};
  if (channel_axis != source.channel_axis && channel_axis == std::ssize(source.shape) - 1) {
    for (const Epilogue::Output& output : layer.epilogue.outputs)
      program.values[output.value].pitch = source.shape.back();
  }
  program.layers.push_back({.name = "pointwise", .work = std::move(layer)});
  return program.layers.back().writes()[0];
}

ValueId ProgramMaker::norm(ValueId input, bool centred, const EpilogueForm& form) {
  const Value source = program[input];
  program.layers.push_back(
      {.name = "norm",
       .work = NormLayer{input, centred, 1e-5f, epilogue(form, source.shape, source.channel_axis, 1)}});
  return program.layers.back().writes()[0];
}

ValueId ProgramMaker::attention(AttentionLayer layer, size_t masks, const EpilogueForm& form, DType type,
                                bool shuffles_tokens) {
  const int64_t width = layer.heads * std::max(layer.head_size, layer.value_size),
                rows = layer.sequences * std::max(layer.queries, layer.keys);
  const ValueId packed = input(plain_value("qkv", type, {rows, 3 * width}));
  // Exact in FP16, so that a kernel on tensor cores differs only in how it rounds the softmax's weights.
  data[packed] = cast(cast(data[packed], DType::Float16), type);
  const auto shuffled = [&](int64_t length, int64_t step, int64_t first) {
    std::vector<int64_t> offsets;
    for (int64_t i = 0; i < layer.sequences * length; ++i) {
      offsets.push_back(first + i * step);
      if (shuffles_tokens) std::swap(offsets[i], offsets[random.integer(0, i)]);
    }
    return offsets;
  };
  layer.inputs.assign(3, packed);
  layer.query = {shuffled(layer.queries, 3 * width, 0), layer.head_size};
  layer.key = {shuffled(layer.keys, 3 * width, width), layer.head_size};
  layer.value = {shuffled(layer.keys, 3 * width, 2 * width), layer.value_size};
  layer.output_rows = shuffled(layer.queries, 1, 0);
  layer.scale = 1 / std::sqrt(static_cast<float>(layer.head_size));
  for (size_t m = 0; m < masks; ++m) {
    const int64_t terms = layer.queries * layer.keys;
    layer.inputs.push_back(
        input(plain_value("mask", DType::Float32, {layer.sequences * layer.heads, terms})));
    // The first query sees no key at all, and the second only its last few.
    const auto values = data[layer.inputs.back()].values<float>();
    std::fill_n(values.begin(), std::min(terms, layer.keys * 7 / 4), -INFINITY);
    layer.masks.push_back({shuffled(layer.heads, terms, 0), m == 0 ? layer.keys : 0});
  }
  layer.epilogue = epilogue(form, {layer.sequences * layer.queries, layer.heads * layer.value_size}, 1, 1);
  program.layers.push_back({.name = "attention", .work = std::move(layer)});
  return program.layers.back().writes()[0];
}

void ProgramMaker::make_last_a_copy() {
  const Layer& layer = program.layers.back();
  auto& epilogue = const_cast<Epilogue&>(*layer.epilogue());
  const size_t channels = epilogue.multiplier.size();
  const ValueId output = epilogue.outputs[0].value;
  epilogue = {
      .multiplier = std::vector(channels, 1.0f), .bias = std::vector(channels, 0.0f), .outputs = {{output}}};
  program.values[output].quantization = program[layer.reads()[0]].quantization;
  program.values[output].lowest = program[layer.reads()[0]].lowest;
}

EpilogueForm ProgramMaker::random_epilogue() {
  const auto one_in = [&](int64_t odds) { return random.integer(1, odds) == 1; };
  const auto type = [&] {
    return std::array{DType::Int8, DType::UInt8, DType::Float32}[random.integer(0, 2)];
  };
  EpilogueForm form{
      .output = type(), .operand_type = type(), .folded = one_in(2), .per_channel_output = one_in(4)};
  form.combine = static_cast<Combine>(random.integer(0, static_cast<int>(Combine::MultiplyAfterActivation)));
  if (one_in(4)) form.second_output = type();
  if (one_in(4)) form.extra_pitch = 16 * random.integer(1, 3);
  if (one_in(3)) return form;
  const auto kind = static_cast<ActivationKind>(random.integer(0, static_cast<int>(ActivationKind::Mish)));
  form.activation =
      kind == ActivationKind::Clamp ? Activation{kind, -0.75f, 60.5f} : Activation{kind, 1.0f / 6, 0.5f};
  form.folded = form.folded && kind <= ActivationKind::PRelu;
  return form;
}

const Program& ProgramMaker::finish() {
  program.index_readers();
  for (const Layer& layer : program.layers) {
    for (const ValueId id : layer.writes()) {
      if (!program.is_needed_from(0, id)) program.outputs.push_back(id);
    }
  }
  program.index_readers();
  return program;
}

}  // namespace octavo::test
