#include <numbers>

#include "ops/elementwise.h"

namespace octavo::ops {
namespace {

float logistic(float x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); }
float softplus(float x) { return std::max(x, 0.0f) + std::log1p(std::exp(-std::abs(x))); }
float clamp_to_unit(float x) { return std::min(std::max(x, 0.0f), 1.0f); }

// Each reads a node's attributes, and returns its function of one element.
auto sigmoid_of(const Node&) {
  return [](float x) { return logistic(x); };
}
auto softplus_of(const Node&) {
  return [](float x) { return softplus(x); };
}
auto softsign_of(const Node&) {
  return [](float x) { return x / (1 + std::abs(x)); };
}
auto mish_of(const Node&) {
  return [](float x) { return x * std::tanh(softplus(x)); };
}
auto hard_swish_of(const Node&) {
  return [](float x) { return x * clamp_to_unit(x * (1.0f / 6) + 0.5f); };
}

auto swish_of(const Node& node) {
  return [alpha = node.real("alpha", 1)](float x) { return x * logistic(alpha * x); };
}

auto hard_sigmoid_of(const Node& node) {
  return [alpha = node.real("alpha", 0.2f), beta = node.real("beta", 0.5f)](float x) {
    return clamp_to_unit(alpha * x + beta);
  };
}

auto leaky_relu_of(const Node& node) {
  return
      [alpha = node.real("alpha", 0.01f)](float x) { return std::max(x, 0.0f) + alpha * std::min(x, 0.0f); };
}

auto thresholded_relu_of(const Node& node) {
  return [alpha = node.real("alpha", 1)](float x) { return x > alpha ? x : 0; };
}

auto elu_of(const Node& node) {
  return [alpha = node.real("alpha", 1)](float x) { return x < 0 ? alpha * std::expm1(x) : x; };
}

auto celu_of(const Node& node) {
  return [alpha = node.real("alpha", 1)](float x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; };
}

auto selu_of(const Node& node) {
  return [alpha = node.real("alpha", 1.67326319f), gamma = node.real("gamma", 1.05070102f)](float x) {
    return gamma * (x < 0 ? alpha * std::expm1(x) : x);
  };
}

auto gelu_of(const Node& node) {
  return [approximate = choice_of(node, "approximate", {"none", "tanh"})](float x) {
    constexpr float kRootTwo = std::numbers::sqrt2_v<float>,
                    kRootTwoOverPi = kRootTwo * std::numbers::inv_sqrtpi_v<float>;
    return 0.5f * x *
           (1 +
            (approximate ? std::tanh(kRootTwoOverPi * (x + 0.044715f * x * x * x)) : std::erf(x / kRootTwo)));
  };
}

template <auto kFunctionOf>
Types infer_activation(const Node& node, InputTypes inputs) {
  kFunctionOf(node);
  return like_input(node, inputs);
}

template <auto kFunctionOf>
void run_activation(const Node& node, Inputs inputs, Outputs outputs) {
  map_elements<float>(inputs[0], outputs[0], kFunctionOf(node));
}

template <auto kFunctionOf>
Operator activation(std::string_view name, const std::vector<std::string_view>& attributes = {}) {
  return {.name = name,
          .attributes = attributes,
          .infer = infer_activation<kFunctionOf>,
          .run = in_float<run_activation<kFunctionOf>>,
          .accepts = Accepts::Floats};
}

void run_relu(const Node&, Inputs inputs, Outputs outputs) {
  dispatch<float, int64_t>(inputs[0].type(), [&]<class T>(T) {
    map_elements<T>(inputs[0], outputs[0], [](T x) { return x < 0 ? 0 : x; });
  });
}

Types infer_clip(const Node& node, InputTypes inputs) {
  for (const TensorType* bound : inputs.subspan(1)) {
    expect_one_element(bound, "a bound");
    if (bound) expect_type(*bound, "a bound", inputs[0]->type);
  }
  return like_input(node, inputs);
}

void run_clip(const Node&, Inputs inputs, Outputs outputs) {
  dispatch<float, int64_t>(inputs[0].type(), [&]<class T>(T) {
    const T low = given(inputs, 1) ? inputs[1].values<T>()[0] : std::numeric_limits<T>::lowest();
    const T high = given(inputs, 2) ? inputs[2].values<T>()[0] : std::numeric_limits<T>::max();
    map_elements<T>(inputs[0], outputs[0], [=](T x) {
      const T raised = x < low ? low : x;
      return raised > high ? high : raised;
    });
  });
}

std::vector<Node> upgrade_clip(Node node, const Upgrade& upgrade) {
  if (upgrade.opset < 11) {
    move_float_to_input(node, "min", 1, upgrade);
    move_float_to_input(node, "max", 2, upgrade);
  }
  return {std::move(node)};
}

Types infer_prelu(const Node& node, InputTypes inputs) {
  expect_broadcasts_to(*inputs[1], "the slope", inputs[0]->shape);
  return infer_broadcast(node, inputs);
}

void run_prelu(const Node&, Inputs inputs, Outputs outputs) {
  combine_elements<float>(inputs[0], inputs[1], outputs[0],
                          [](float x, float slope) { return x * (x < 0 ? slope : 1); });
}

}  // namespace

std::vector<Operator> activation_operators() {
  return {
      {.name = "Relu", .infer = like_input, .run = in_wide_types<run_relu>, .accepts = Accepts::Numbers},
      {.name = "Clip",
       .inputs = {1, 3},
       .infer = infer_clip,
       .run = in_wide_types<run_clip>,
       .upgrade = upgrade_clip,
       .accepts = Accepts::Numbers},
      {.name = "PRelu",
       .inputs = {2, 2},
       .infer = infer_prelu,
       .run = in_float<run_prelu>,
       .accepts = Accepts::Floats},
      activation<celu_of>("Celu", {"alpha"}),
      activation<elu_of>("Elu", {"alpha"}),
      activation<gelu_of>("Gelu", {"approximate"}),
      activation<hard_sigmoid_of>("HardSigmoid", {"alpha", "beta"}),
      activation<hard_swish_of>("HardSwish"),
      activation<leaky_relu_of>("LeakyRelu", {"alpha"}),
      activation<mish_of>("Mish"),
      activation<selu_of>("Selu", {"alpha", "gamma"}),
      activation<sigmoid_of>("Sigmoid"),
      activation<softplus_of>("Softplus"),
      activation<softsign_of>("Softsign"),
      activation<swish_of>("Swish", {"alpha"}),
      activation<thresholded_relu_of>("ThresholdedRelu", {"alpha"}),
  };
}

}  // namespace octavo::ops
