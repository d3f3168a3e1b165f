#include "backends/cuda/epilogue/conv_epilogue.h"

#include <algorithm>
#include <numeric>

#include "runtime/weight_cache.h"
#include "tensor/dtype.h"

namespace octavo::cuda {
namespace {

bool has_byte_vectors(const ir::Value& value) {
  return is_8_bit(value.type) && value.pitch % 16 == 0 && value.channels() > 4;
}

// Whether any operand is one for each row, and may as well be added before the activation.
bool adds_operand_first(const ir::Program& program, const ir::Epilogue& epilogue) {
  using ir::Combine;
  if (epilogue.combine == Combine::None) return true;
  const bool is_linear = epilogue.activation.kind == ir::ActivationKind::Identity;
  return (epilogue.combine == Combine::Add ||
          (epilogue.combine == Combine::AddAfterActivation && is_linear)) &&
         program[epilogue.operand].rows() == program[epilogue.outputs[0].value].rows();
}

// Whether no more happens than a scale and bias, an added operand and a clamp, on the way to `output`.
bool is_simple(const ir::Program& program, const ir::Epilogue& epilogue, const ir::Epilogue::Output& output) {
  return epilogue.row_class.empty() && output.scale == 1 && output.channel_scale.empty() &&
         epilogue.activation.kind <= ir::ActivationKind::Clamp && adds_operand_first(program, epilogue);
}

// Rounding is monotonic, so a clamp whose bounds round to the output's own limits changes no byte.
bool only_saturates(const ir::Program& program, const ir::Epilogue& epilogue) {
  const ir::Epilogue::Output& output = epilogue.outputs[0];
  const ir::Value& value = program[output.value];
  if (epilogue.activation.kind != ir::ActivationKind::Clamp || epilogue.combine > ir::Combine::Add ||
      epilogue.outputs.size() > 1 || !is_8_bit(value.type) || output.scale != 1 ||
      !output.channel_scale.empty())
    return false;
  const int32_t lowest = value.type == DType::Int8 ? -128 : 0;
  const auto stored = [&](float bound) {
    return round_and_saturate(bound, value.quantization.zero_point, lowest, lowest + 255);
  };
  return stored(epilogue.activation.alpha) == lowest && stored(epilogue.activation.beta) == lowest + 255;
}

// The float kinds take their float output first, wherever the epilogue lists it.
bool lists_bytes_first(const ir::Program& program, const ir::Epilogue& epilogue) {
  return epilogue.outputs.size() == 2 && is_8_bit(program[epilogue.outputs[0].value].type);
}

EpilogueKind float_kind_of(const ir::Program& program, const ir::Epilogue& epilogue) {
  const size_t first = lists_bytes_first(program, epilogue);
  if (epilogue.outputs.size() == 2) {
    const ir::Epilogue::Output& copy = epilogue.outputs[1 - first];
    if (!has_byte_vectors(program[copy.value]) || !copy.channel_scale.empty()) return EpilogueKind::General;
  }
  const ir::Value& value = program[epilogue.outputs[first].value];
  const ir::Value& operand = epilogue.combine != ir::Combine::None ? program[epilogue.operand] : value;
  const bool is_half = value.type == DType::Float16;
  const bool whole_vectors = (value.channels() | value.pitch | operand.pitch) % (is_half ? 8 : 4) == 0;
  if (is_8_bit(value.type) || !whole_vectors || !is_simple(program, epilogue, epilogue.outputs[first]) ||
      is_half != (operand.type == DType::Float16))
    return EpilogueKind::General;
  return is_half ? EpilogueKind::Half : EpilogueKind::Float;
}

// Of the first border class, if `biases` has several.
runtime::Buffer load_scale_pairs(const std::vector<float>& multipliers, const std::vector<float>& biases,
                                 int quad_step, runtime::WeightCache& cache) {
  const auto channels = static_cast<int>(multipliers.size());
  std::vector<ScalePair> pairs(round_up(channels, kFragmentColumns) / 2);
  for (int column = 0; column < 2 * std::ssize(pairs); ++column) {
    const int channel = channel_of_column(column, quad_step);
    if (channel >= channels) continue;
    pairs[column / 2].multiplier[column % 2] = multipliers[channel];
    pairs[column / 2].bias[column % 2] = biases[channel];
  }
  return cache.copy_of(std::as_bytes(std::span(pairs)));
}

// Empty if one scale will do.
runtime::Buffer load_output_scales(const ir::Program& program, const ir::Epilogue& epilogue,
                                   runtime::WeightCache& cache) {
  ir::Epilogue::Output output = epilogue.outputs[0];
  if (has_straight_code(epilogue.activation.kind)) {
    const ir::Value& value = program[output.value];
    const auto signed_zero =
        static_cast<float>(value.quantization.zero_point - (value.type == DType::UInt8 ? 128 : 0));
    output.channel_scale.resize(value.channels(), output.scale);
    output.channel_offset.resize(value.channels());
    for (float& offset : output.channel_offset) offset += signed_zero;
  }
  if (output.channel_scale.empty()) return {};
  return load_scale_pairs(output.channel_scale, output.channel_offset, 4, cache);
}

// For a formed epilogue: one table after the other. Empty if no output has a map.
runtime::Buffer load_output_maps(const ir::Epilogue& epilogue, int quad_step, runtime::WeightCache& cache) {
  std::vector<float> scales, offsets;
  for (const ir::Epilogue::Output& output : epilogue.outputs) {
    for (auto [from, to] : {std::pair(&output.channel_scale, &scales), {&output.channel_offset, &offsets}}) {
      to->insert(to->end(), from->begin(), from->end());
      to->resize(round_up(to->size(), kFragmentColumns));
    }
  }
  return scales.empty() ? runtime::Buffer{} : load_scale_pairs(scales, offsets, quad_step, cache);
}

}  // namespace

std::optional<Saturation> saturation_of(const ir::Program& program, const ir::Epilogue& epilogue) {
  const ir::Value& value = program[epilogue.outputs[0].value];
  if (epilogue.outputs.size() > 1 || !is_simple(program, epilogue, epilogue.outputs[0]) ||
      value.quantization.zero_point != 0 || !has_byte_vectors(value) ||
      (epilogue.combine != ir::Combine::None && !has_byte_vectors(program[epilogue.operand])))
    return {};

  // Rounding is monotonic, so a clamp whose bounds round to the type's own is no more than saturation.
  const ir::Activation& activation = epilogue.activation;
  const bool clamps = activation.kind == ir::ActivationKind::Clamp;
  const float low = clamps ? activation.alpha : -INFINITY, high = clamps ? activation.beta : INFINITY;
  if (value.type == DType::UInt8) {
    if (round_to_uint8(low) == 0 && round_to_uint8(high) == 255) return Saturation::Unsigned;
  } else if (round_to_int8(high) == 127) {
    if (round_to_int8(low) == 0) return Saturation::SignedRelu;
    if (round_to_int8(low) == -128) return Saturation::Signed;
  }
  return {};
}

EpilogueKind kind_of(const ir::Program& program, const ir::Epilogue& epilogue) {
  if (saturation_of(program, epilogue)) return EpilogueKind::Requantize;
  const ir::Value& value = program[epilogue.outputs[0].value];
  const bool has_operand = epilogue.combine != ir::Combine::None;
  if (has_byte_vectors(value) && !has_operand && epilogue.outputs.size() == 1 && epilogue.row_class.empty())
    return EpilogueKind::Activate;
  return float_kind_of(program, epilogue);
}

EpilogueForm::Tensor form_of(const ir::Value& value, int run) {
  const int64_t aligned = std::gcd(value.pitch, ir::padded_pitch(value.type, value.channels()));
  const int most = std::min(run, 16 / static_cast<int>(size_of(value.type)));
  return {runtime::element_of(value.type), static_cast<int>(std::gcd(aligned, most))};
}

EpilogueForm form_of(const ir::Program& program, const ir::Epilogue& epilogue, int columns) {
  size_t widest = epilogue.combine != ir::Combine::None ? size_of(program[epilogue.operand].type) : 1;
  for (const ir::Epilogue::Output& output : epilogue.outputs)
    widest = std::max(widest, size_of(program[output.value].type));
  return form_in_runs(program, epilogue, std::gcd(columns / 4, 16 / static_cast<int>(widest)));
}

EpilogueForm form_in_runs(const ir::Program& program, const ir::Epilogue& epilogue, int run) {
  EpilogueForm form{.run = run,
                    .has_border_classes = !epilogue.row_class.empty(),
                    .activation = epilogue.activation.kind,
                    .has_upper_bound = epilogue.activation.beta != INFINITY,
                    .is_relu = epilogue.activation.alpha == 0 && epilogue.activation.beta == INFINITY,
                    .combine = epilogue.combine,
                    .output_count = static_cast<int>(epilogue.outputs.size())};
  if (epilogue.combine != ir::Combine::None) {
    form.operand = form_of(program[epilogue.operand], run);
    form.shares_operand = program[epilogue.operand].rows() != program[epilogue.outputs[0].value].rows();
  }
  for (int i = 0; i < form.output_count; ++i) {
    using enum EpilogueForm::Scaling;
    const ir::Epilogue::Output& output = epilogue.outputs[i];
    const ir::Value& value = program[output.value];
    const int32_t zero_point = is_8_bit(value.type) ? value.quantization.zero_point : 0;
    const bool flips_sign = std::abs(zero_point) == 128;
    form.outputs[i] = {form_of(value, run),
                       !output.channel_scale.empty() ? ByChannel
                       : output.scale != 1           ? Uniform
                                                     : None,
                       zero_point != 0 && !flips_sign, flips_sign};
    // CUDA 13.0 would fold the ReLU into an unsigned conversion too, which an H100 finds illegal.
    if (is_8_bit(value.type) && !form.outputs[i].packs_signed()) form.is_relu = false;
  }
  if (only_saturates(program, epilogue)) form.activation = ir::ActivationKind::Identity;
  return form;
}

int quad_step_of(const EpilogueForm& form) { return form.run == 16 ? 4 : form.run == 8 ? kHalfOrder : 16; }

LoadedConvEpilogue::LoadedConvEpilogue(const ir::Program& program, const ir::Epilogue& epilogue,
                                       runtime::WeightCache& cache, EpilogueKind kind)
    : epilogue_(epilogue),
      swaps_outputs_((kind == EpilogueKind::Float || kind == EpilogueKind::Half) &&
                     lists_bytes_first(program, epilogue)) {
  const std::optional<Saturation> saturation = saturation_of(program, epilogue);
  if (!saturation || kind != EpilogueKind::Requantize) {
    general_.emplace(program, epilogue, cache);
    quad_step_ = quad_step_of(form_of(program, epilogue, kFragmentColumns));
    if (quad_step_ == kHalfOrder && kind != EpilogueKind::Half && kind != EpilogueKind::Formed)
      quad_step_ = 16;
  }
  scales_ = load_scale_pairs(epilogue.multiplier, epilogue.bias, quad_step_, cache);
  if (kind == EpilogueKind::Activate) output_scales_ = load_output_scales(program, epilogue, cache);
  if (kind == EpilogueKind::Formed) output_scales_ = load_output_maps(epilogue, quad_step_, cache);
  requantization_.scales = scales_.data<ScalePair>();
  if (general_) return;
  requantization_.output_pitch = static_cast<int>(program[epilogue.outputs[0].value].pitch);
  requantization_.saturation = *saturation;
  if (epilogue.combine == ir::Combine::None) return;
  const ir::Value& residual = program[epilogue.operand];
  const bool is_signed = residual.type == DType::Int8;
  requantization_.has_residual = true;
  requantization_.residual_pitch = static_cast<int>(residual.pitch);
  requantization_.residual_scale = epilogue.operand_scale;
  requantization_.residual_flip = is_signed ? 0x80808080 : 0;
  requantization_.residual_offset =
      0x1p23f + static_cast<float>(residual.quantization.zero_point + (is_signed ? 128 : 0));
}

void LoadedConvEpilogue::alternate_scales(const ir::Epilogue& first, runtime::WeightCache& cache) {
  const auto alternate = [&](std::vector<float> ir::Epilogue::* table) {
    const size_t channels = first.multiplier.size();
    std::vector<float> both(2 * round_up(channels, kFragmentColumns));
    for (size_t channel = 0; channel < channels; ++channel) {
      const size_t place = channel + channel / kFragmentColumns * kFragmentColumns;
      both[place] = (first.*table)[channel];
      both[place + kFragmentColumns] = (epilogue_.*table)[channel];
    }
    return both;
  };
  scales_ = load_scale_pairs(alternate(&ir::Epilogue::multiplier), alternate(&ir::Epilogue::bias), quad_step_,
                             cache);
  requantization_.scales = scales_.data<ScalePair>();
  output_scales_ = {};
}

ConvEpilogue LoadedConvEpilogue::bind(const runtime::Launch& launch) const {
  if (general_) {
    ir::EpilogueArgs args = general_->bind(launch);
    if (swaps_outputs_) std::swap(args.outputs[0], args.outputs[1]);
    return {requantization_, {args, quad_step_, output_scales_.data<ScalePair>()}};
  }
  Requantization bound = requantization_;
  bound.output = launch.address<uint8_t>(epilogue_.outputs[0].value);
  if (bound.has_residual) bound.residual = launch.address<uint8_t>(epilogue_.operand);
  return {.requantization = bound};
}

}  // namespace octavo::cuda
