#include "tasks/output_origin.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "ops/registry.h"

namespace octavo::tasks {
namespace {

// The one input whose scores the node passes on, or null.
const std::string* passed_on(const Graph& model, const Node& node) {
  static constexpr auto kUnary =
      std::to_array<std::string_view>({"Sigmoid", "Cast", kQuantize, kDequantize, "Resize", "AveragePool",
                                       "GlobalAveragePool", "ReduceMean", "BatchNormalization"});
  static constexpr auto kAffine = std::to_array<std::string_view>({"Add", "Sub", "Mul", "Div"});
  if (std::ranges::count(kAffine, node.op) > 0) {
    if (model.constant(node.inputs[1])) return node.inputs.data();
    return model.constant(node.inputs[0]) ? &node.inputs[1] : nullptr;
  }
  const ops::Role role = ops::operator_of(node).role;
  const bool moves = role == ops::Role::Movement || role == ops::Role::View;
  return moves || std::ranges::count(kUnary, node.op) > 0 ? node.inputs.data() : nullptr;
}

}  // namespace

OutputOrigin origin_of(const Graph& model, const std::string& output) {
  // A projected embedding, such as CLIP's, ends as a classifier does.
  if (const std::string name = to_lower(output);
      matches_glob(name, "*embed*") || matches_glob(name, "*feature*"))
    return OutputOrigin::Features;
  const std::string* tensor = &output;
  for (auto node = model.nodes.rbegin(); node != model.nodes.rend() && tensor; ++node) {
    if (std::ranges::count(node->outputs, *tensor) == 0) continue;
    if (node->op == "Softmax" || node->op == "LogSoftmax") return OutputOrigin::Probabilities;
    if (ops::operator_of(*node).role == ops::Role::Product) return OutputOrigin::Head;
    tensor = passed_on(model, *node);
  }
  return OutputOrigin::Features;
}

}  // namespace octavo::tasks
