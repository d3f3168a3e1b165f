#include "finetune/master_weights.h"

#include <algorithm>
#include <cmath>

#include "graph/qdq.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::finetuning {
namespace {

// Compensated rounding leaves many weights over half a step from their float values. Gathered at the edges of
// their steps, they would all flip at the first update, so the further they are the nearer the middle they
// go.
float place_in_step(float distance) {
  constexpr float kReach = 0.49f;
  const float size = std::abs(distance);
  return size < 1 ? std::copysign(std::min({size, 1 - size, kReach}), distance) : 0;
}

}  // namespace

MasterWeights::MasterWeights(const GraphIndex& model, const Graph& float_model)
    : model_(model), float_model_(float_model) {
  for (comparison::RewrittenTensor& entry : comparison::rewritten_tensors(model.graph()))
    rewritten_[entry.tensor] = entry;
}

bool MasterWeights::is_map(const std::string& tensor) const {
  const auto found = rewritten_.find(tensor);
  return found != rewritten_.end() && found->second.source != tensor;
}

bool MasterWeights::has_shifted_zeros(const std::string& tensor) const {
  const auto found = rewritten_.find(tensor);
  if (found == rewritten_.end() ||
      std::ranges::count(found->second.offset, 0.0f) == std::ssize(found->second.offset))
    return false;
  const Node* node = model_.producer(tensor);
  while (node && (node->op == "Add" || node->op == "Mul" || node->op == "MaxPool"))
    node = model_.producer(node->inputs[0]);
  return node && (node->op == "Relu" || node->op == "Clip" || node->op == "Pad");
}

std::vector<float> MasterWeights::factors_of(const std::string& tensor, int64_t channels) const {
  const auto found = rewritten_.find(tensor);
  if (found != rewritten_.end() && std::ssize(found->second.factor) == channels) return found->second.factor;
  return std::vector(channels, found == rewritten_.end() ? 1.0f : found->second.factor.at(0));
}

std::vector<float> MasterWeights::input_factors(const Node& layer, int64_t channels) const {
  const Node* dequantize = model_.producer(layer.inputs[0], kDequantize);
  const Node* quantize = dequantize ? model_.producer(dequantize->inputs[0], kQuantize) : nullptr;
  return factors_of(quantize ? quantize->inputs[0] : layer.inputs[0], channels);
}

// A map that was folded into a MatMul is recorded for the Add of its bias.
std::vector<float> MasterWeights::output_factors(const Node& layer, int64_t channels) const {
  const Node* next = model_.sole_consumer(layer.outputs[0]);
  const bool adds_bias = layer.op == "MatMul" && next && next->op == "Add" && !is_map(next->outputs[0]);
  return factors_of((adds_bias ? *next : layer).outputs[0], channels);
}

Tensor MasterWeights::refine(const Node& dequantize, Tensor steps) const {
  const Node* layer = model_.sole_consumer(dequantize.outputs[0]);
  if (!layer) return steps;
  const auto source = std::ranges::find(float_model_.nodes, layer->name, &Node::name);
  const bool matches = source != float_model_.nodes.end() && source->op == layer->op && source->has_input(1);
  const Tensor* weights = matches ? float_model_.constant(source->inputs[1]) : nullptr;
  if (!weights || weights->shape() != steps.shape()) return steps;

  // The weights are [all channels of one side][a group's channels of the other][taps].
  const bool outputs_first = layer->op == "Conv" || layer->integer("transB", 0) != 0;
  const int64_t groups = layer->integer("group", 1), rows = steps.dim(0), columns = steps.dim(1);
  const int64_t taps = steps.size() / (rows * columns);
  if (groups < 1 || rows % groups != 0) return steps;
  const std::vector<float> inputs = input_factors(*layer, outputs_first ? columns * groups : rows),
                           outputs = output_factors(*layer, outputs_first ? rows : columns * groups),
                           scales = to_floats(*model_.graph().constant(dequantize.inputs[1])),
                           exact = to_floats(*weights);
  const float gain = source->real("alpha", 1) / layer->real("alpha", 1);
  float* values = steps.values<float>().data();
  for (int64_t pair = 0; pair < rows * columns; ++pair) {
    const int64_t row = pair / columns, column = row / (rows / groups) * columns + pair % columns;
    const int64_t output = outputs_first ? row : column, input = outputs_first ? column : row;
    const float factor = gain * outputs[output] / inputs[input] / scales[output % scales.size()];
    for (int64_t at = pair * taps; at < (pair + 1) * taps; ++at) {
      values[at] += place_in_step(exact[at] * factor - values[at]);
    }
  }
  return steps;
}

}  // namespace octavo::finetuning
