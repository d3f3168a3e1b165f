#include "compiler/fuse/pointwise_steps.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

using ir::Activation;
using ir::ActivationKind;

// A constant as one value a channel, if broadcasting it against `tensor` amounts to that.
std::optional<std::vector<float>> per_channel(const GraphFacts& facts, const std::string& constant,
                                              const std::string& tensor, int64_t axis) {
  if (!facts.is_constant(constant)) return std::nullopt;
  const Shape& own = facts.shape(constant);
  const int64_t missing = facts.rank(tensor) - std::ssize(own);
  if (missing < 0) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(own); ++i) {
    if (own[i] != 1 && (i + missing != axis || own[i] != facts.size(tensor, axis))) return std::nullopt;
  }
  std::vector<float> values = to_floats(*facts.constant(constant));
  values.resize(facts.size(tensor, axis), values[0]);
  return values;
}

std::optional<Affine> match_batch_norm(const GraphFacts& facts, const Node& node, int64_t channels) {
  std::vector<std::vector<float>> parameters;
  for (size_t i = 1; i < 5; ++i) {
    if (!facts.is_constant(node.inputs[i])) return std::nullopt;
    parameters.push_back(to_floats(*facts.constant(node.inputs[i])));
  }
  Affine affine(channels);
  for (int64_t c = 0; c < channels; ++c) {
    affine.scale[c] = parameters[0][c] / std::sqrt(double{parameters[3][c]} + node.real("epsilon", 1e-5f));
    affine.offset[c] = parameters[1][c] - parameters[2][c] * affine.scale[c];
  }
  return affine;
}

std::optional<float> clip_bound(const GraphFacts& facts, const Node& clip, size_t input, float unbounded) {
  if (!clip.has_input(input)) return unbounded;
  const Tensor* bound = facts.constant(clip.inputs[input]);
  return bound && bound->size() == 1 ? std::optional(to_floats(*bound)[0]) : std::nullopt;
}

std::optional<Activation> single_activation(const GraphFacts& facts, const Node& node) {
  static const std::map<std::string_view, Activation> without_parameters{
      {"Relu", {ActivationKind::Clamp, 0, INFINITY}},
      {"HardSwish", {ActivationKind::HardSwish, 1.0f / 6, 0.5f}},
      {"Sigmoid", {ActivationKind::Sigmoid}},
      {"Tanh", {ActivationKind::Tanh}},
      {"Mish", {ActivationKind::Mish}}};
  if (const auto found = without_parameters.find(node.op); found != without_parameters.end())
    return found->second;
  if (node.op == "LeakyRelu") return Activation{ActivationKind::Leaky, node.real("alpha", 0.01f)};
  if (node.op == "HardSigmoid")
    return Activation{ActivationKind::HardSigmoid, node.real("alpha", 0.2f), node.real("beta", 0.5f)};
  if (node.op == "Gelu")
    return Activation{node.text("approximate", "none") == "tanh" ? ActivationKind::GeluTanh
                                                                 : ActivationKind::Gelu};
  if (node.op != "Clip") return std::nullopt;
  const auto low = clip_bound(facts, node, 1, -INFINITY), high = clip_bound(facts, node, 2, INFINITY);
  return low && high && *low <= *high ? std::optional(Activation{ActivationKind::Clamp, *low, *high})
                                      : std::nullopt;
}

// The `op` node that alone reads the result of `node`.
const Node* private_reader(const GraphFacts& facts, const Node& node, std::string_view op) {
  const Node* next = facts.is_exposed(node.outputs[0]) ? nullptr : facts.sole_consumer(node.outputs[0]);
  return next && next->op == op ? next : nullptr;
}

// x * Sigmoid(x), x * HardSigmoid(x), or x * Tanh(Softplus(x)), starting at the gate's first node.
std::optional<ActivationMatch> match_self_gated(const GraphFacts& facts, const Node& node,
                                                const std::string& tensor) {
  ActivationMatch match{.nodes = {&node}};
  if (node.op == "Sigmoid") {
    match.activation.kind = ActivationKind::Silu;
  } else if (node.op == "HardSigmoid") {
    match.activation = *single_activation(facts, node);
    match.activation.kind = ActivationKind::HardSwish;
  } else if (const Node* tanh = node.op == "Softplus" ? private_reader(facts, node, "Tanh") : nullptr) {
    match.activation.kind = ActivationKind::Mish;
    match.nodes.push_back(tanh);
  } else {
    return std::nullopt;
  }
  const Node* product = private_reader(facts, *match.nodes.back(), "Mul");
  if (!product || std::ranges::count(product->inputs, tensor) != 1) return std::nullopt;
  match.nodes.push_back(product);
  return match;
}

}  // namespace

void Affine::then(const Affine& next) {
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] *= next.scale[c];
    offset[c] = offset[c] * next.scale[c] + next.offset[c];
  }
}

bool may_be_affine(const Node& node) {
  const std::string_view op = node.op;
  return op == "Add" || op == "Sub" || op == "Mul" || op == "Div" || op == "Neg" ||
         op == "BatchNormalization";
}

std::optional<Affine> match_affine(const GraphFacts& facts, const Node& node, const std::string& tensor,
                                   int64_t axis) {
  const std::string_view op = node.op;
  if (op == "Neg") return Affine(facts.size(tensor, axis), -1);
  if (op == "BatchNormalization" && axis == 1 && node.inputs[0] == tensor)
    return match_batch_norm(facts, node, facts.size(tensor, axis));
  if (op != "Add" && op != "Sub" && op != "Mul" && op != "Div") return std::nullopt;

  const bool tensor_first = node.inputs[0] == tensor;
  const auto values = per_channel(facts, node.inputs[tensor_first ? 1 : 0], tensor, axis);
  if (!values || (op == "Div" && !tensor_first)) return std::nullopt;
  Affine affine(std::ssize(*values), op == "Sub" && !tensor_first ? -1 : 1);
  std::vector<double>& terms = op == "Add" || op == "Sub" ? affine.offset : affine.scale;
  std::ranges::copy(*values, terms.begin());
  if (op == "Sub" && tensor_first) std::ranges::transform(terms, terms.begin(), std::negate<>());
  if (op == "Div") std::ranges::transform(terms, terms.begin(), [](double value) { return 1 / value; });
  // Folded into other constants, an infinity could meet a zero that it would not have met.
  if (!std::ranges::all_of(terms, [](double term) { return std::isfinite(term); })) return std::nullopt;
  return affine;
}

std::optional<Scaling> match_scaling(const Node& node, const GraphFacts& facts) {
  if (node.op != "Mul" && node.op != "Div") return std::nullopt;
  const bool constant_first = node.op == "Mul" && facts.is_constant(node.inputs[0]);
  const std::string &input = node.inputs[constant_first ? 1 : 0],
                    &constant = node.inputs[constant_first ? 0 : 1];
  if (!facts.is_real(input) || !facts.is_constant(constant) || element_count(facts.shape(constant)) != 1)
    return std::nullopt;
  const float value = to_floats(*facts.constant(constant))[0], factor = node.op == "Mul" ? value : 1 / value;
  return std::isnormal(factor) ? std::optional(Scaling{input, factor}) : std::nullopt;
}

std::optional<ActivationMatch> match_activation(const GraphFacts& facts, const Node& node,
                                                const std::string& tensor, int64_t axis) {
  if (node.inputs.empty() || node.inputs[0] != tensor) return std::nullopt;
  if (auto gated = match_self_gated(facts, node, tensor)) return gated;
  if (const auto activation = single_activation(facts, node))
    return ActivationMatch{*activation, {}, {&node}};
  if (auto slope = node.op == "PRelu" ? per_channel(facts, node.inputs[1], tensor, axis) : std::nullopt) {
    return ActivationMatch{{ActivationKind::PRelu}, std::move(*slope), {&node}};
  }
  return std::nullopt;
}

std::optional<std::string> match_operand(const GraphFacts& facts, const Node& node, std::string_view op,
                                         const std::string& tensor, int64_t axis, bool allow_gate) {
  if (node.op != op || node.inputs[0] == node.inputs[1]) return std::nullopt;
  const std::string& other = node.inputs[node.inputs[0] == tensor ? 1 : 0];
  Shape gate = facts.shape(tensor);
  if (facts.shape(other) == gate) return other;
  std::fill(gate.begin() + axis + 1, gate.end(), 1);
  return allow_gate && facts.shape(other) == gate ? std::optional(other) : std::nullopt;
}

}  // namespace octavo::compiler
