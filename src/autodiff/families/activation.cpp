#include <numbers>

#include "autodiff/rule.h"

namespace octavo::autodiff {
namespace {

// These forms overflow nowhere, so neither do their gradients.
Expr logistic(const Expr& x) { return 0.5 + 0.5 * tanh(0.5 * x); }
Expr softplus(const Expr& x) { return select(20 < x, x, log(1 + exp(min(x, 20)))); }
Expr leaky(const Expr& x, const Expr& slope) { return select(0 < x, x, x * slope); }
Expr elu(const Expr& x, float alpha, float width) {
  return select(0 < x, x, alpha * (exp(min(x, 0) / width) - 1));
}
Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return min(max(alpha * x + beta, 0), 1); }

Expr gelu(const Expr& x, const Node& node) {
  constexpr double kRootTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x *
         (1 + (node.text("approximate", "none") == "tanh" ? tanh(kRootTwoOverPi * (x + 0.044715 * x * x * x))
                                                          : erf(x * (1 / std::numbers::sqrt2))));
}

std::string expand_clip(const Node& node, Writer& writer) {
  Expr y = writer.operand(node.inputs[0]);
  if (node.has_input(1)) y = max(y, writer.operand(node.inputs[1]));
  return writer.compute(node.has_input(2) ? min(y, writer.operand(node.inputs[2])) : y);
}

std::string expand_prelu(const Node& node, Writer& writer) {
  return writer.compute(leaky(writer.operand(node.inputs[0]), writer.operand(node.inputs[1])));
}

}  // namespace

// A function of `x`, which may read the attributes of `node`.
#define OCTAVO_ACTIVATION(op, function)        \
  Rule {                                       \
    op, [](const Node& node, Writer& writer) { \
      const Expr x(node.inputs[0]);            \
      return writer.compute(function);         \
    }                                          \
  }

std::vector<Rule> activation_rules() {
  return {
      {"Clip", expand_clip},
      {"PRelu", expand_prelu},
      OCTAVO_ACTIVATION("Abs", abs(x)),
      OCTAVO_ACTIVATION("Celu", elu(x, node.real("alpha", 1), node.real("alpha", 1))),
      OCTAVO_ACTIVATION("Elu", elu(x, node.real("alpha", 1), 1)),
      OCTAVO_ACTIVATION("Gelu", gelu(x, node)),
      OCTAVO_ACTIVATION("HardSigmoid", hard_sigmoid(x, node.real("alpha", 0.2f), node.real("beta", 0.5f))),
      OCTAVO_ACTIVATION("HardSwish", hard_sigmoid(x, 1.0 / 6, 0.5) * x),
      OCTAVO_ACTIVATION("LeakyRelu", leaky(x, node.real("alpha", 0.01f))),
      OCTAVO_ACTIVATION("Mish", tanh(softplus(x)) * x),
      OCTAVO_ACTIVATION("Neg", -x),
      OCTAVO_ACTIVATION("Reciprocal", 1 / x),
      OCTAVO_ACTIVATION("Relu", max(x, 0)),
      OCTAVO_ACTIVATION("Selu", node.real("gamma", 1.05070102f) * elu(x, node.real("alpha", 1.67326319f), 1)),
      OCTAVO_ACTIVATION("Sigmoid", logistic(x)),
      OCTAVO_ACTIVATION("Softplus", softplus(x)),
      OCTAVO_ACTIVATION("Softsign", x / (1 + abs(x))),
      OCTAVO_ACTIVATION("Swish", logistic(node.real("alpha", 1) * x) * x),
      OCTAVO_ACTIVATION("ThresholdedRelu", select(node.real("alpha", 1) < x, x, 0)),
  };
}

}  // namespace octavo::autodiff
