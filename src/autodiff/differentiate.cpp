#include "autodiff/differentiate.h"

#include <algorithm>
#include <unordered_set>

#include "autodiff/rule.h"
#include "base/error.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::autodiff {
namespace {

using TensorSet = std::unordered_set<std::string>;

TensorSet dependents_of(const Graph& graph, const Names& sources) {
  TensorSet dependents(sources.begin(), sources.end());
  for (const Node& node : graph.nodes) {
    bool depends = false;
    node.for_each_read([&](const std::string& tensor) { depends |= dependents.contains(tensor); });
    if (depends) dependents.insert(node.outputs.begin(), node.outputs.end());
  }
  dependents.erase("");
  return dependents;
}

bool has_fixed_sizes(const Node& node, const ops::TypeMap& types) {
  const auto is_fixed = [&](const std::string& tensor) {
    const auto found = types.find(tensor);
    return tensor.empty() || (found != types.end() && is_static(found->second.shape));
  };
  return std::ranges::all_of(node.inputs, is_fixed) && std::ranges::all_of(node.outputs, is_fixed) &&
         node.has_output(0) && element_count(types.at(node.outputs[0]).shape) > 0;
}

// Whether an expansion, which writes one tensor of floats, can stand for the node.
bool can_expand(const Node& node, const compiler::GraphFacts& facts) {
  const auto is_unused = [&](const std::string& output) {
    return output.empty() || (facts.consumers(output).empty() && !facts.is_output(output));
  };
  return has_fixed_sizes(node, facts.types()) &&
         std::ranges::all_of(std::span(node.outputs).subspan(1), is_unused) &&
         (facts.type(node.outputs[0]) == DType::Float32 || node.op == kQuantize);
}

// The gradients that have reached each tensor so far.
class GradientSums {
 public:
  explicit GradientSums(Writer& writer) : writer_(writer) {}

  void add(const std::string& tensor, std::string gradient) { terms_[tensor].push_back(std::move(gradient)); }

  /// Empty if none has.
  std::string total(const std::string& tensor) {
    Expr sum = 0;
    for (const std::string& term : terms_[tensor]) sum = sum + Expr(term);
    return terms_[tensor].empty() ? "" : writer_.compute(sum);
  }

 private:
  Writer& writer_;
  std::unordered_map<std::string, Names> terms_;
};

}  // namespace

Graph expand(const Graph& graph, const Names& parameters) {
  const TensorSet active = dependents_of(graph, parameters);
  const ops::TypeMap types = ops::infer_types(graph);
  const compiler::TensorNames none;
  const compiler::GraphFacts facts(graph, types, none);
  Writer writer(graph, Writer::Start::WithoutNodes);
  for (const Node& node : graph.nodes) {
    const Rule* rule = active.contains(node.outputs[0]) ? find_rule(node.op) : nullptr;
    writer.set_origin(node.name);
    const std::string result = rule && rule->expand && can_expand(node, facts)
                                   ? with_context(node.label(), [&] { return rule->expand(node, writer); })
                                   : "";
    if (result.empty()) {
      writer.keep(node);
    } else {
      // A constant that became a number may have had more axes than the rest.
      writer.rename(writer.reshape(result, facts.shape(node.outputs[0])), node.outputs[0]);
    }
  }
  Names outputs;
  for (const Port& output : graph.outputs) outputs.push_back(output.name);
  return std::move(writer).finish(outputs);
}

Gradients differentiate(Writer& writer, const std::string& loss, const Names& parameters) {
  const Graph forward = writer.graph();
  const compiler::TensorNames none;
  const compiler::GraphFacts facts(forward, writer.types(), none);
  const TensorSet active = dependents_of(forward, parameters);
  const auto is_wanted = [&](const std::string& tensor) {
    return active.contains(tensor) && writer.types().contains(tensor) && facts.type(tensor) == DType::Float32;
  };

  Gradients result;
  GradientSums sums(writer);
  sums.add(loss, writer.constant(make_tensor<float>(writer.shape(loss), {1})));
  for (size_t position = forward.nodes.size(); position-- > 0;) {
    const Node& node = forward.nodes[position];
    writer.set_origin(node.name + "/gradient");
    Backward backward{node, facts};
    for (const std::string& output : node.outputs) backward.gradients.push_back(sums.total(output));
    if (std::ranges::all_of(backward.gradients, &std::string::empty) ||
        std::ranges::none_of(node.outputs, is_wanted))
      continue;
    for (const std::string& input : node.inputs) backward.wanted.push_back(is_wanted(input));

    const Rule* rule = find_rule(node.op);
    const Names gradients = rule && rule->gradient && has_fixed_sizes(node, writer.types())
                                ? rule->gradient(backward, writer)
                                : Names();
    if (gradients.empty()) result.barriers.push_back(node.label());
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (backward.wanted[i] && !gradients[i].empty()) sums.add(node.inputs[i], gradients[i]);
    }
  }
  for (const std::string& parameter : parameters) {
    if (std::string total = sums.total(parameter); !total.empty())
      result.tensors[parameter] = std::move(total);
  }
  return result;
}

}  // namespace octavo::autodiff
