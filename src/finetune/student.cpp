#include "finetune/student.h"

#include <algorithm>

#include "finetune/master_weights.h"
#include "graph/names.h"
#include "graph/qdq.h"
#include "ops/evaluate.h"
#include "passes/pipeline.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::finetuning {
namespace {

// The steps of an INT8 weight in one unit of its parameter.
constexpr float kStepsPerUnit = 128;

Tensor scaled(const Tensor& tensor, float factor) {
  Tensor result = tensor.clone();
  for (float& value : result.values<float>()) value *= factor;
  return result;
}

// A power of two, so that dividing by it loses nothing.
float typical_size(const Tensor& tensor) {
  double squares = 0;
  for (const float value : tensor.values<float>()) squares += double{value} * value;
  constexpr double kLeast = 0x1p-10;
  return std::exp2(
      std::round(std::log2(std::max(std::sqrt(squares / static_cast<double>(tensor.size())), kLeast))));
}

bool is_layer(const Node& node) {
  return node.op == "Conv" || node.op == "ConvTranspose" || node.op == "Gemm" || node.op == "MatMul";
}

}  // namespace

// Writes the decoder: for each trained constant, the nodes that make it, under its own name.
class Student::Builder {
 public:
  Builder(const Graph& model, const Graph& float_model, Student& student)
      : model_(model), index_(model), names_(model), masters_(index_, float_model), student_(student) {}

  void add_weights(const Node& dequantize) {
    const Node* quantize = index_.producer(dequantize.inputs[0], kQuantize);
    const std::string& constant = quantize ? quantize->inputs[0] : dequantize.inputs[0];
    const std::vector<Tensor> grid = constant_inputs(quantize ? *quantize : dequantize);
    if (grid.empty() || grid[0].rank() < 2 || index_.consumers(constant).size() != 1) return;
    const Tensor stored = quantize ? ops::evaluate(*quantize, grid)[0] : grid[0];
    if (!is_8_bit(stored.type()) || stored.size() == 0) return;

    const Tensor zero = grid.size() > 2 && grid[2] ? grid[2] : Tensor(stored.type(), grid[1].shape());
    const auto filled = [&](float value) {
      return make_tensor(grid[1].shape(), std::vector(grid[1].size(), value));
    };
    Node to_steps{"",
                  std::string(kDequantize),
                  {"x", "scale", "zero"},
                  {"y"},
                  {{"axis", dequantize.integer("axis", 1)}}};
    const Tensor steps =
        masters_.refine(dequantize, ops::evaluate(to_steps, std::array{stored, filled(1), zero})[0]);
    // Weights that leave the grid get no gradient, and would never come back.
    constexpr float kEdge = 127.49f;
    const auto [least, most] = std::ranges::minmax(steps.values<float>());
    const std::string parameter =
        add_parameter({constant, scaled(steps, 1 / kStepsPerUnit), std::min(least, -kEdge) / kStepsPerUnit,
                       std::max(most, kEdge) / kStepsPerUnit});
    const std::string zero_point = add_constant(zero);
    const std::string rounded =
        add_node(kQuantize, {parameter, add_constant(filled(1 / kStepsPerUnit)), zero_point},
                 quantize ? "" : constant, to_steps.attributes);
    if (quantize)
      add_node(kDequantize, {rounded, add_constant(grid[1]), zero_point}, constant, to_steps.attributes);
  }

  void add_values(const std::string& constant, const Tensor& values) {
    const auto readers = index_.consumers(constant);
    const auto learns = [&](const Node* reader) { return is_learned_by(*reader, constant); };
    if (values.type() != DType::Float32 || values.size() == 0 || readers.empty() ||
        !std::ranges::all_of(readers, learns))
      return;
    const float unit = typical_size(values);
    if (std::isfinite(unit))
      add_node("Mul", {add_parameter({constant, scaled(values, 1 / unit)}), add_constant(make_scalar(unit))},
               constant);
  }

  // Scales that are equal stay so: runtimes fuse a Concat, or two readers of one tensor, only then.
  void add_scales() {
    std::map<float, std::string> factors;
    for (const auto& [constant, scale] : model_.constants) {
      const auto scales_activation = [&, &name = constant](const Node* reader) {
        return tensor_scale_of(*reader, model_) && reader->inputs[1] == name &&
               !is_weights(reader->inputs[0]) && !masters_.has_shifted_zeros(reader->inputs[0]);
      };
      const auto readers = index_.consumers(constant);
      if (readers.empty() || !std::ranges::all_of(readers, scales_activation)) continue;
      std::string& factor = factors[to_floats(scale)[0]];
      constexpr float kWidestLogarithm = 8;
      if (factor.empty()) {
        factor = add_node(
            "Exp", {add_parameter({constant, make_scalar(0.0f), -kWidestLogarithm, kWidestLogarithm, true})},
            "");
      }
      add_node("Mul", {factor, add_constant(scale)}, constant);
    }
  }

 private:
  // None unless all are constant.
  std::vector<Tensor> constant_inputs(const Node& node) const {
    std::vector<Tensor> tensors;
    for (const std::string& input : node.inputs) {
      if (!input.empty() && !model_.constant(input)) return {};
      tensors.push_back(input.empty() ? Tensor() : *model_.constant(input));
    }
    return tensors;
  }

  bool is_weights(const std::string& tensor) const {
    const Node* quantize = index_.producer(tensor, kQuantize);
    return model_.constant(quantize ? quantize->inputs[0] : tensor);
  }

  // What a framework would hold as a layer's weights, bias, gain or slope, and not as a constant of the
  // model.
  bool is_learned_by(const Node& reader, const std::string& constant) const {
    const auto position = std::ranges::find(reader.inputs, constant) - reader.inputs.begin();
    if (reader.op == "Add") {
      const Node* layer = index_.producer(reader.inputs[1 - position]);
      return layer && is_layer(*layer) && model_.constant(constant)->rank() == 1 &&
             !masters_.is_map(reader.outputs[0]);
    }
    return (position == 1 || position == 2) &&
           (is_layer(reader) || reader.op == "PRelu" || reader.op.ends_with("Normalization"));
  }

  std::string add_parameter(Parameter parameter) {
    parameter.name = names_.fresh(parameter.name + "/parameter");
    student_.decoder_.inputs.push_back({parameter.name, DType::Float32, parameter.initial.shape()});
    return student_.parameters_.emplace_back(std::move(parameter)).name;
  }

  std::string add_constant(Tensor value) {
    return student_.decoder_.constants.emplace(names_.fresh("decoder/constant"), std::move(value))
        .first->first;
  }

  // Its result is `constant`, if that is not empty.
  std::string add_node(std::string_view op, std::vector<std::string> inputs, const std::string& constant,
                       decltype(Node::attributes) attributes = {}) {
    const std::string name = names_.fresh(inputs[0]), output = constant.empty() ? name : constant;
    student_.decoder_.nodes.push_back(
        {name, std::string(op), std::move(inputs), {output}, std::move(attributes)});
    if (!constant.empty()) student_.decoder_.outputs.push_back({constant});
    return output;
  }

  const Graph& model_;
  GraphIndex index_;
  NameSource names_;
  MasterWeights masters_;
  Student& student_;
};

Student::Student(Graph model, const Graph& float_model, bool learn_scales)
    : model_(std::move(model)), graph_(model_) {
  passes::widen_to_fp32(graph_);
  Builder builder(graph_, float_model, *this);
  for (const Node& node : graph_.nodes) {
    if (node.op == kDequantize) builder.add_weights(node);
  }
  for (const auto& [name, tensor] : graph_.constants) builder.add_values(name, tensor);
  if (learn_scales) builder.add_scales();

  for (const Port& constant : decoder_.outputs) graph_.constants.erase(constant.name);
  graph_.constants.insert(decoder_.constants.begin(), decoder_.constants.end());
  graph_.inputs.insert(graph_.inputs.end(), decoder_.inputs.begin(), decoder_.inputs.end());
  graph_.nodes.insert(graph_.nodes.begin(), decoder_.nodes.begin(), decoder_.nodes.end());
}

NamedTensors Student::constants_for(const NamedTensors& values) const {
  NamedTensors constants = ops::evaluate(decoder_, values);
  for (auto& [name, tensor] : constants) tensor = cast(tensor, model_.constant(name)->type());
  return constants;
}

Graph Student::model_with(const NamedTensors& constants) const {
  Graph model = model_;
  for (const auto& [name, tensor] : constants) model.constants.at(name) = tensor;
  return model;
}

}  // namespace octavo::finetuning
