#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "passes/match/pattern.h"
#include "passes/transformer/arrange.h"
#include "tensor/convert.h"
#include "tensor/half.h"

namespace octavo::passes {
namespace {

// The longest path through any spelling.
constexpr int kLongestSpelling = 12;

bool is_scalar_arithmetic(const Node* node) {
  constexpr auto kOperators = std::to_array<std::string_view>({"Add", "Mul", "Div", "Pow", "Erf", "Tanh"});
  return node && !node->inputs.empty() && std::ranges::count(kOperators, node->op) > 0;
}

// A tensor as a function of one other, where only scalar arithmetic lies between them. Comparing values
// recognises every order of the factors at once.
class ScalarFunction {
 public:
  ScalarFunction(const Sweep& sweep, const std::string& argument) : sweep_(sweep), argument_(argument) {}

  /// NaN if anything else lies between.
  double at(const std::string& tensor, double x, int depth = kLongestSpelling) {
    if (tensor == argument_) return x;
    if (const Tensor* value = sweep_.value(tensor)) {
      const float number = value->size() == 1 ? to_floats(*value)[0] : NAN;
      has_only_halves &= to_float(to_half(number)) == number;
      return number;
    }
    const Node* node = sweep_.index.producer(tensor);
    if (!is_scalar_arithmetic(node) || depth == 0) return NAN;
    if (std::ranges::count(nodes, node) == 0) nodes.push_back(node);
    const double a = at(node->inputs[0], x, depth - 1);
    if (node->op == "Erf") return std::erf(a);
    if (node->op == "Tanh") return std::tanh(a);
    if (std::isnan(a) || node->inputs.size() != 2) return NAN;
    const double b = at(node->inputs[1], x, depth - 1);
    if (node->op == "Add") return a + b;
    if (node->op == "Mul") return a * b;
    if (node->op == "Div") return a / b;
    return node->op == "Pow" && !std::isnan(b) ? std::pow(a, b) : NAN;
  }

  /// Those that `at` has visited.
  std::vector<const Node*> nodes;
  /// Whether FP16 holds all their constants, which may then have been rounded to it.
  bool has_only_halves = true;

 private:
  const Sweep& sweep_;
  const std::string& argument_;
};

double exact_gelu(double x, bool with_tanh) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x / 2 * (1 + (with_tanh ? std::tanh(inner) : std::erf(x / std::numbers::sqrt2)));
}

std::optional<Patch> as_gelu(const Node& core, const std::string& argument, const std::string& result,
                             const Sweep& sweep) {
  const ops::TensorType *in = sweep.type(argument), *out = sweep.type(result);
  if (!in || !out || in->shape != out->shape || in->type != DType::Float32) return std::nullopt;
  const bool with_tanh = core.op == "Tanh";
  ScalarFunction function(sweep, argument);
  const auto agrees = [&](double x) {
    const double error = std::abs(function.at(result, x) - exact_gelu(x, with_tanh));
    return error < (function.has_only_halves ? 2e-4 : 5e-6);
  };
  if (!std::ranges::all_of(std::array{-7.0, -2.3, -1.1, -0.3, 0.6, 1.4, 2.9, 8.0}, agrees))
    return std::nullopt;
  return Patch{function.nodes,
               {{core.name,
                 "Gelu",
                 {argument},
                 {result},
                 {{"approximate", std::string(with_tanh ? "tanh" : "none")}}}}};
}

}  // namespace

Outcome recognise_gelu(const Node& node, Sweep& sweep) {
  if (node.op != "Erf" && node.op != "Tanh") return NoMatch{};
  constexpr int kMostNodesAfter = 4;
  const Node* last = sweep.index.sole_consumer(node.outputs[0]);
  for (int after = 0; is_scalar_arithmetic(last) && after < kMostNodesAfter;
       ++after, last = sweep.index.sole_consumer(last->outputs[0])) {
    const Node* first = &node;
    for (int before = 0; is_scalar_arithmetic(first) && before < kLongestSpelling; ++before) {
      const std::string& argument = sweep.value(first->inputs[0]) ? first->inputs.back() : first->inputs[0];
      if (auto patch = as_gelu(node, argument, last->outputs[0], sweep)) return std::move(*patch);
      first = sweep.index.producer(argument);
    }
  }
  // An Erf or a Tanh to which nothing is added was not meant as GELU.
  static const match::Pattern core = match::op("Erf") | match::op("Tanh"), sum = core + match::constant();
  const Node* reader = sweep.index.sole_consumer(node.outputs[0]);
  if (!reader || !sum.match(*reader, sweep)) return NoMatch{};
  return Declined{"the arithmetic around it is not GELU", {reader}};
}

}  // namespace octavo::passes
