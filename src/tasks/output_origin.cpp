#include "tasks/output_origin.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "ops/product.h"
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

// The nodes that pass the output's values on, last first. The final one is where they come from.
std::vector<const Node*> last_nodes(const Graph& model, const std::string& output) {
  std::vector<const Node*> nodes;
  const std::string* tensor = &output;
  for (auto node = model.nodes.rbegin(); node != model.nodes.rend() && tensor; ++node) {
    if (std::ranges::count(node->outputs, *tensor) == 0) continue;
    nodes.push_back(&*node);
    tensor = passed_on(model, *node);
  }
  return nodes;
}

}  // namespace

OutputOrigin origin_of(const Graph& model, const std::string& output) {
  // A projected embedding, such as CLIP's, ends as a classifier does.
  if (const std::string name = to_lower(output);
      matches_glob(name, "*embed*") || matches_glob(name, "*feature*"))
    return OutputOrigin::Features;
  const std::vector<const Node*> nodes = last_nodes(model, output);
  if (nodes.empty()) return OutputOrigin::Features;
  if (nodes.back()->op == "Softmax" || nodes.back()->op == "LogSoftmax") return OutputOrigin::Probabilities;
  return ops::is_product(*nodes.back()) ? OutputOrigin::Head : OutputOrigin::Features;
}

bool is_cut_from_product(const Graph& model, const std::string& output) {
  const std::vector<const Node*> nodes = last_nodes(model, output);
  return !nodes.empty() && ops::is_product(*nodes.back()) && std::ranges::any_of(nodes, [](const Node* node) {
    return node->op == "Squeeze" || node->op == "Gather" || node->op == "Reshape";
  });
}

}  // namespace octavo::tasks
