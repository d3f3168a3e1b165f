#include "quantize/placement/decisions.h"

#include <algorithm>
#include <ranges>

#include "quantize/placement/bodies.h"
#include "tensor/dtype.h"

namespace octavo::quantization {
namespace {

bool reads_only_sizes(const Node& node) { return node.op == "Shape" || node.op == "Size"; }

// A mask that only switches single elements, as in an activation or in attention, moves nothing.
NameSet steering_tensors(const Graph& model, const ops::TypeMap& types) {
  const auto is_whole = [&](const std::string& tensor) {
    return types.contains(tensor) && !is_float(types.at(tensor).type);
  };
  NameSet steering;
  for (const Node& node : std::views::reverse(model.nodes)) {
    const bool gives_floats = std::ranges::any_of(
        node.outputs, [&](const std::string& output) { return !output.empty() && !is_whole(output); });
    const bool passes_on = std::ranges::any_of(
        node.outputs, [&](const std::string& output) { return steering.contains(output); });
    node.for_each_read([&](const std::string& tensor) {
      if (!is_whole(tensor)) return;
      const bool only_switches =
          node.op == "Where" || (node.op == "Cast" && types.at(tensor).type == DType::Bool);
      if (passes_on || (gives_floats && !only_switches)) steering.insert(tensor);
    });
  }
  return steering;
}

// A result that `is_given` is exact again.
template <class IsGiven>
NameSet follow_rounding(const Graph& model, IsGiven is_given) {
  NameSet rounded;
  for (const Node& node : model.nodes) {
    bool is_rounded = holds_product(node);
    node.for_each_read([&](const std::string& tensor) { is_rounded |= rounded.contains(tensor); });
    if (!is_rounded || reads_only_sizes(node)) continue;
    for (const std::string& output : node.outputs) {
      if (!output.empty() && !is_given(output)) rounded.insert(output);
    }
  }
  return rounded;
}

}  // namespace

std::vector<Port> find_decisions(const Graph& model, const ops::TypeMap& types) {
  const NameSet steering = steering_tensors(model, types);
  const ops::TypeMap open_types = ops::infer_types(model);
  std::vector<Port> decisions;
  follow_rounding(model, [&](const std::string& tensor) {
    if (!steering.contains(tensor)) return false;
    decisions.push_back({tensor, types.at(tensor).type});
    if (open_types.contains(tensor)) decisions.back().shape = open_types.at(tensor).shape;
    return true;
  });
  return decisions;
}

NameSet rounded_tensors(const Graph& model, std::span<const Port> decisions) {
  return follow_rounding(model, [&](const std::string& tensor) {
    return std::ranges::count(decisions, tensor, &Port::name) > 0;
  });
}

void add_tensors_behind(const GraphIndex& model, std::span<const Port> decisions, const std::string& tensor,
                        NameSet& behind) {
  for (std::vector pending{tensor}; !pending.empty();) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    if (std::ranges::count(decisions, next, &Port::name) > 0 || !behind.insert(next).second) continue;
    if (const Node* producer = model.producer(next); producer && !reads_only_sizes(*producer))
      producer->for_each_read([&](const std::string& input) { pending.push_back(input); });
  }
}

}  // namespace octavo::quantization
