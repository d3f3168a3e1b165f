#include "compiler/row_stretches.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "graph/index.h"
#include "graph/order.h"
#include "graph/qdq.h"
#include "ops/registry.h"

namespace octavo::compiler {
namespace {

constexpr auto kRowWiseOperators =
    std::to_array<std::string_view>({"Add", "BatchNormalization", "Clip", "Gelu", "HardSigmoid", "HardSwish",
                                     "LeakyRelu", "Mul", "Relu", "Sigmoid", "Tanh"});

// The node that stands for another stretch is no operator.
bool is_product(const Node& node) {
  const ops::Operator* op = ops::find_operator(node.op);
  return op && op->role == ops::Role::Product;
}

class StretchFinder {
 public:
  explicit StretchFinder(const Graph& tail) : tail_(tail), index_(tail) {
    for (const Node& node : tail.nodes) {
      if (const auto root = root_of(node)) roots_[node.outputs[0]] = *root;
    }
  }

  // By the tensor that each follows from.
  std::map<std::string, Graph> stretches() const {
    std::map<std::string, Graph> found;
    for (const Node& node : tail_.nodes) {
      if (is_product(node) && root(node))
        found.try_emplace(
            *root(node),
            Graph{.inputs = {{*root(node)}}, .constants = tail_.constants, .opset = tail_.opset});
    }
    for (auto& entry : found) {
      const auto is_inside = [&](const Node* node) { return root(*node) && *root(*node) == entry.first; };
      for (const Node& node : tail_.nodes) {
        if (!is_inside(&node) && !weights(node.outputs[0])) continue;
        entry.second.nodes.push_back(node);
        const std::string& result = node.outputs[0];
        if (is_inside(&node) &&
            (index_.is_output(result) || !std::ranges::all_of(index_.consumers(result), is_inside)))
          entry.second.outputs.push_back({result});
      }
      remove_unused(entry.second);
    }
    return found;
  }

  const std::string* root(const Node& node) const {
    const auto found = roots_.find(node.outputs[0]);
    return found == roots_.end() ? nullptr : &found->second;
  }

 private:
  // A constant, as it is or behind a DQ.
  const Tensor* weights(const std::string& tensor) const {
    const Node* node = index_.producer(tensor);
    if (!node) return tail_.constant(tensor);
    const auto is_fixed = [&](const std::string& input) { return input.empty() || tail_.constant(input); };
    return node->op == kDequantize && std::ranges::all_of(node->inputs, is_fixed)
               ? tail_.constant(node->inputs[0])
               : nullptr;
  }

  // Constants that are vectors at most cannot reach the first axis of a matrix.
  bool keeps_rows_apart(const Node& node) const {
    const auto are_vectors = [&](size_t first) {
      return std::ranges::all_of(std::span(node.inputs).subspan(first), [&](const std::string& input) {
        return !weights(input) || weights(input)->rank() <= 1;
      });
    };
    if (node.op == kQuantize || node.op == kDequantize) return tensor_scale_of(node, tail_).has_value();
    if (std::ranges::count(kRowWiseOperators, node.op) > 0) return are_vectors(0);
    const Tensor* kernel = is_product(node) && node.has_input(1) ? weights(node.inputs[1]) : nullptr;
    if (!kernel || weights(node.inputs[0]) || (node.has_input(2) && !weights(node.inputs[2])) ||
        !are_vectors(2))
      return false;
    return node.op.starts_with("Conv") || ((node.op == "Gemm" || node.op == "MatMul") &&
                                           kernel->rank() == 2 && node.integer("transA", 0) == 0);
  }

  std::optional<std::string> root_of(const Node& node) const {
    if (!keeps_rows_apart(node)) return std::nullopt;
    std::optional<std::string> root;
    for (const std::string& input : node.inputs) {
      if (input.empty() || weights(input)) continue;
      const std::string& own = roots_.contains(input) ? roots_.at(input) : input;
      if (root && *root != own) return std::nullopt;
      root = own;
    }
    return root;
  }

  const Graph& tail_;
  GraphIndex index_;
  std::map<std::string, std::string> roots_;
};

}  // namespace

std::vector<Graph> outline_row_stretches(Graph& tail) {
  const StretchFinder finder(tail);
  std::map<std::string, Graph> found = finder.stretches();
  std::vector<Graph> stretches;
  std::vector<Node> nodes;
  for (const Node& node : tail.nodes) {
    const auto stretch = finder.root(node) ? found.find(*finder.root(node)) : found.end();
    if (stretch == found.end()) {
      nodes.push_back(node);
    } else if (!stretch->second.outputs.empty()) {
      nodes.push_back({node.name, "Stretch", {stretch->first}});
      for (const Port& output : stretch->second.outputs) nodes.back().outputs.push_back(output.name);
      stretches.push_back(std::exchange(stretch->second, {}));
    }
  }
  tail.nodes = std::move(nodes);
  remove_unused(tail);
  return stretches;
}

}  // namespace octavo::compiler
