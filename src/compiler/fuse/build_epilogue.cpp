#include <algorithm>

#include "compiler/fuse/epilogue_match.h"
#include "tensor/dtype.h"

namespace octavo::compiler {
namespace {

using namespace ir;

bool all_equal(const std::vector<double>& values, double to) {
  return std::ranges::all_of(values, [&](double value) { return value == to; });
}

bool keeps_sign(const Affine& affine) {
  return std::ranges::min(affine.scale) > 0 && std::ranges::min(affine.offset) >= 0;
}

std::vector<float> as_floats(const std::vector<double>& values) { return {values.begin(), values.end()}; }

// Each of these gives a number that no result is below, if no input is below `lowest`.
double lowest_after(const Affine& affine, double lowest) {
  double least = INFINITY;
  for (size_t c = 0; c < affine.scale.size(); ++c)
    least = std::min(least, affine.scale[c] > 0 ? lowest * affine.scale[c] + affine.offset[c] : -INFINITY);
  return least;
}

// The minima are rounded down by far more than a kernel's error.
double lowest_after(const Activation& activation, double lowest) {
  using enum ActivationKind;
  const double alpha = activation.alpha, beta = activation.beta;
  switch (activation.kind) {
    case Identity:
      return lowest;
    case Clamp:
      return std::min(alpha, beta);
    case HardSigmoid:
    case Sigmoid:
      return 0;
    case HardSwish:
      return alpha > 0 ? -1.001 * beta * beta / (4 * alpha) : -INFINITY;
    case Silu:
      return -0.279;
    case Gelu:
    case GeluTanh:
      return -0.171;
    case Mish:
      return -0.31;
    default:
      return -INFINITY;
  }
}

double lowest_result(const ProgramBuilder& builder, const Epilogue& epilogue, double operand_scale,
                     const Accumulator& accumulator) {
  const double operand =
      epilogue.combine == Combine::None ? 0 : lowest_real(builder[epilogue.operand], operand_scale);
  const double before = lowest_after(accumulator.affine, accumulator.lowest);
  if (epilogue.combine == Combine::Add) return lowest_after(epilogue.activation, before + operand);
  if (epilogue.combine == Combine::MultiplyAfterActivation) return -INFINITY;
  return lowest_after(epilogue.activation, before) + operand;
}

float lowest_stored(const Value& value, double lowest) {
  if (!is_8_bit(value.type)) return static_cast<float>(lowest);
  // NaN is stored as 0 is.
  return static_cast<float>(std::min(std::floor(lowest), 0.0) + value.quantization.zero_point);
}

// A clamp's bound after the map, in steps of an 8-bit output, if that is the same for every channel. It often
// is although the map is not: centring puts a ReLU's floor where the type saturates anyway.
std::optional<float> shared_bound(float bound, const Affine& after, const Value& output) {
  const int32_t lowest = output.type == DType::Int8 ? -128 : 0, zero_point = output.quantization.zero_point;
  std::optional<int32_t> shared;
  for (size_t c = 0; c < after.scale.size(); ++c) {
    const int32_t stored = round_and_saturate(static_cast<float>(bound * after.scale[c] + after.offset[c]),
                                              zero_point, lowest, lowest + 255);
    if (shared.value_or(stored) != stored) return std::nullopt;
    shared = stored;
  }
  return static_cast<float>(shared.value_or(0) - zero_point);
}

// The clamp that gives the same bytes after the map as the epilogue's gives before it.
std::optional<Activation> clamp_after(const Epilogue& epilogue, const Affine& after, const Value& output) {
  const Activation& clamp = epilogue.activation;
  if (clamp.kind != ActivationKind::Clamp || epilogue.combine > Combine::Add || !is_8_bit(output.type) ||
      std::ranges::min(after.scale) <= 0)
    return std::nullopt;
  const auto low = shared_bound(clamp.alpha, after, output), high = shared_bound(clamp.beta, after, output);
  return low && high ? std::optional(Activation{ActivationKind::Clamp, *low, *high}) : std::nullopt;
}

// Moves the one output's map in front of the activation, where it costs nothing, if that gives the same
// function.
void fold_output(Epilogue& epilogue, const Value& output, Affine& before, Affine& after,
                 double& operand_scale) {
  Activation& activation = epilogue.activation;
  const bool uniform = all_equal(after.scale, after.scale[0]);
  const bool adds = epilogue.combine == Combine::Add || epilogue.combine == Combine::AddAfterActivation;
  const bool linear =
      activation.kind == ActivationKind::Identity && epilogue.combine != Combine::MultiplyAfterActivation;
  const bool clamps = activation.kind == ActivationKind::Clamp;
  const bool fixed_bounds = (activation.alpha == 0 || std::isinf(activation.alpha)) &&
                            (activation.beta == 0 || std::isinf(activation.beta));
  const bool homogeneous = activation.kind <= ActivationKind::PRelu && keeps_sign(after) &&
                           all_equal(after.offset, 0) && (!clamps || uniform || fixed_bounds);
  const auto moved_clamp = homogeneous ? std::nullopt : clamp_after(epilogue, after, output);
  if ((!linear && !homogeneous && !moved_clamp) || (adds && !uniform)) return;

  if (adds) operand_scale *= after.scale[0];
  if (moved_clamp) {
    activation = *moved_clamp;
  } else if (clamps && uniform) {
    activation.alpha = static_cast<float>(activation.alpha * after.scale[0]);
    activation.beta = static_cast<float>(activation.beta * after.scale[0]);
  }
  before.then(after);
  after = Affine(std::ssize(after.scale));
}

}  // namespace

Accumulator accumulator_of(const Value& input, float scale, int64_t axis) {
  return {Affine(input.shape[axis], scale), lowest_real(input, 1)};
}

Epilogue build_epilogue(ProgramBuilder& builder, const EpilogueMatch& chain, Accumulator accumulator) {
  accumulator.affine.then(chain.affine);
  Epilogue epilogue{
      .combine = chain.combine, .activation = chain.activation.activation, .slope = chain.activation.slope};
  double operand_scale = 1;
  if (chain.combine != Combine::None) {
    const Operand operand = builder.operand(chain.operand, chain.axis);
    epilogue.operand = operand.value;
    operand_scale = operand.scale;
  }
  const double lowest = lowest_result(builder, epilogue, operand_scale, accumulator);

  for (const EpilogueMatch::Branch& branch : chain.outputs) {
    Affine after = branch.affine;
    Value value = builder.channel_layout(branch.tensor, chain.axis);
    if (branch.quantization) {
      value.quantization = {branch.quantization->scale, branch.quantization->zero_point};
      // Dividing, so that equal scales on both sides give exactly 1.
      for (auto* terms : {&after.scale, &after.offset}) {
        for (double& term : *terms) term /= value.quantization.scale;
      }
    }
    value.lowest = lowest_stored(value, lowest_after(after, lowest));
    if (chain.outputs.size() == 1) fold_output(epilogue, value, accumulator.affine, after, operand_scale);

    Epilogue::Output output{builder.define(std::move(value)), static_cast<float>(after.scale[0])};
    if (!all_equal(after.scale, after.scale[0]) || !all_equal(after.offset, 0)) {
      output.channel_scale = as_floats(after.scale);
      output.channel_offset = as_floats(after.offset);
    }
    epilogue.outputs.push_back(std::move(output));
  }
  epilogue.multiplier = as_floats(accumulator.affine.scale);
  epilogue.bias = as_floats(accumulator.affine.offset);
  epilogue.operand_scale = static_cast<float>(operand_scale);
  return epilogue;
}

}  // namespace octavo::compiler
