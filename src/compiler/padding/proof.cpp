#include "compiler/padding/proof.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/padding/facts.h"
#include "ops/registry.h"
#include "tensor/shape.h"

namespace octavo::compiler::padding {
namespace {

ops::TypeMap largest_types(Graph graph, const SymbolicInputs& inputs) {
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    graph.inputs[i].shape = shape_at(inputs.shapes[i], inputs.most());
  return ops::infer_types(graph);
}

std::vector<Fact> apply_rule(const Site& site) {
  const Node& node = site.node;
  bool has_padding = false, is_stable = true;
  node.for_each_read([&](const std::string& input) {
    has_padding |= site.fact(input).has_padding();
    is_stable &= site.fact(input).is_stable();
  });
  if (!has_padding && is_stable) {
    std::vector<Fact> results(node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.has_output(i)) results[i] = fixed_fact(site.result(i).shape);
    }
    return results;
  }
  // Sizes may be the data, or only say what shape the data is to take.
  const bool has_sizes_as_data = node.op == "Concat" || ops::operator_of(node).scalar ||
                                 (node.has_input(0) && !site.input(0).sizes.empty());
  Rule* rule = !has_padding && has_sizes_as_data ? find_size_rule(node) : nullptr;
  if (!rule) rule = find_tensor_rule(node);
  if (!rule) fail_input("this operator does not take padding");
  return rule(site);
}

void add_results(const Site& site, const Shape& most, NameMap<Fact>& facts) {
  const Node& node = site.node;
  for (const std::string& output : node.outputs) {
    const auto type = site.proof.types.find(output);
    if (!output.empty() && (type == site.proof.types.end() || !is_static(type->second.shape)))
      fail_input("its shape depends on the data");
  }
  bool reads_inputs = false;
  node.for_each_read([&](const std::string& input) { reads_inputs |= site.fact(input).reads_inputs; });
  std::vector<Fact> results = apply_rule(site);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.has_output(i)) continue;
    if (i >= results.size() || shape_at(results[i].shape(), most) != site.result(i).shape)
      fail_input("its result {} is not known", i);
    results[i].reads_inputs = reads_inputs && node.op != "Shape";
    facts[node.outputs[i]] = std::move(results[i]);
  }
}

SymbolicShape output_shape(const Fact& fact, const std::string& name) {
  SymbolicShape shape = fact.shape();
  const auto is_simple = [](const Size& size) { return size.is_number() || size.is_symbol(); };
  if (!fact.is_stable() || !std::ranges::all_of(shape, is_simple))
    fail_input("output '{}' holds sizes, or has padded axes that were merged", name);
  return shape;
}

}  // namespace

Proof prove(const Graph& graph, const SymbolicInputs& inputs) {
  Proof proof{.types = largest_types(graph, inputs)};
  NameMap<Fact> facts;
  for (const auto& [name, constant] : graph.constants) facts[name] = fixed_fact(constant.shape());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    Fact& fact = facts[graph.inputs[i].name] = {.reads_inputs = true, .pads_with_copies = true};
    for (const Size& size : inputs.shapes[i]) fact.axes.push_back(extent_of(size));
  }
  const GraphIndex index(graph);
  const Shape most = inputs.most();
  for (const Node& node : graph.nodes)
    with_context(node.label(), [&] { add_results({node, index, inputs, facts, proof}, most, facts); });
  for (const Port& output : graph.outputs)
    proof.outputs.push_back(output_shape(facts.at(output.name), output.name));
  return proof;
}

}  // namespace octavo::compiler::padding
