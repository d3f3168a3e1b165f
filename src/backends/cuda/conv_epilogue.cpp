#include "backends/cuda/conv_epilogue.h"

#include <algorithm>

#include "runtime/weight_cache.h"

namespace octavo::cuda {
namespace {

bool has_byte_vectors(const runtime::Value& value) {
  return value.type != DType::Float32 && value.pitch % 16 == 0 && value.channels() > 4;
}

std::vector<ScalePair> scale_pairs(const runtime::Epilogue& epilogue, int quad_step) {
  const auto channels = static_cast<int>(epilogue.multiplier.size());
  std::vector<ScalePair> pairs(round_up(channels, kFragmentColumns) / 2);
  for (int column = 0; column < 2 * std::ssize(pairs); ++column) {
    const int channel = channel_of_column(column, quad_step);
    if (channel >= channels) continue;
    pairs[column / 2].multiplier[column % 2] = epilogue.multiplier[channel];
    pairs[column / 2].bias[column % 2] = epilogue.bias[channel];
  }
  return pairs;
}

}  // namespace

std::optional<Saturation> saturation_of(const runtime::Program& program, const runtime::Epilogue& epilogue) {
  using runtime::ActivationKind;
  const runtime::Epilogue::Output& output = epilogue.outputs[0];
  const runtime::Value& value = program[output.value];
  if (epilogue.outputs.size() > 1 || !epilogue.row_class.empty() || output.scale != 1 ||
      !output.channel_scale.empty() || value.quantization.zero_point != 0 || !has_byte_vectors(value))
    return {};

  const runtime::Activation& activation = epilogue.activation;
  if (epilogue.combine != runtime::Combine::None) {
    const bool adds_first = epilogue.combine == runtime::Combine::Add ||
                            (epilogue.combine == runtime::Combine::AddAfterActivation &&
                             activation.kind == ActivationKind::Identity);
    const runtime::Value& operand = program[epilogue.operand];
    if (!adds_first || !has_byte_vectors(operand) || operand.rows() != value.rows()) return {};
  }

  // Rounding is monotonic, so a clamp whose bounds round to the type's own is no more than saturation.
  if (activation.kind != ActivationKind::Identity && activation.kind != ActivationKind::Clamp) return {};
  const bool clamps = activation.kind == ActivationKind::Clamp;
  const float low = clamps ? activation.alpha : -INFINITY, high = clamps ? activation.beta : INFINITY;
  if (value.type == DType::UInt8) {
    if (round_to_uint8(low) == 0 && round_to_uint8(high) == 255) return Saturation::Unsigned;
  } else if (round_to_int8(high) == 127) {
    if (round_to_int8(low) == 0) return Saturation::SignedRelu;
    if (round_to_int8(low) == -128) return Saturation::Signed;
  }
  return {};
}

LoadedConvEpilogue::LoadedConvEpilogue(const runtime::Program& program, const runtime::Epilogue& epilogue,
                                       runtime::WeightCache& cache, bool force_general)
    : epilogue_(epilogue) {
  const std::optional<Saturation> saturation = saturation_of(program, epilogue);
  if (!saturation || force_general) {
    general_.emplace(program, epilogue, cache);
    const auto is_float = [&](runtime::ValueId id) {
      return id != runtime::kNoValue && program[id].type == DType::Float32;
    };
    if (is_float(epilogue.operand) ||
        std::ranges::any_of(epilogue.outputs, is_float, &runtime::Epilogue::Output::value))
      quad_step_ = 16;
  }
  const std::vector<ScalePair> pairs = scale_pairs(epilogue, quad_step_);
  scales_ = cache.copy_of(std::as_bytes(std::span(pairs)));
  requantization_.scales = scales_.data<ScalePair>();
  if (general_) return;
  requantization_.output_pitch = static_cast<int>(program[epilogue.outputs[0].value].pitch);
  requantization_.saturation = *saturation;
  if (epilogue.combine == runtime::Combine::None) return;
  const runtime::Value& residual = program[epilogue.operand];
  const bool is_signed = residual.type == DType::Int8;
  requantization_.has_residual = true;
  requantization_.residual_pitch = static_cast<int>(residual.pitch);
  requantization_.residual_scale = epilogue.operand_scale;
  requantization_.residual_flip = is_signed ? 0x80808080 : 0;
  requantization_.residual_offset =
      0x1p23f + static_cast<float>(residual.quantization.zero_point + (is_signed ? 128 : 0));
}

ConvEpilogue LoadedConvEpilogue::bind(const runtime::Launch& launch) const {
  if (general_) return {requantization_, {general_->bind(launch), quad_step_}};
  Requantization bound = requantization_;
  bound.output = launch.address<uint8_t>(epilogue_.outputs[0].value);
  if (bound.has_residual) bound.residual = launch.address<uint8_t>(epilogue_.operand);
  return {.requantization = bound};
}

}  // namespace octavo::cuda
