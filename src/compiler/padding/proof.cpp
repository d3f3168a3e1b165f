#include "compiler/padding/proof.h"

#include <algorithm>
#include <set>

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
  bool has_padding = false, is_stable = true, follows_cells = false;
  node.for_each_read([&](const std::string& input) {
    follows_cells |= site.fact(input).follows_cells;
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
  // That rule alone makes no use of the sizes that it is given.
  if (follows_cells && node.op != "Resize") fail_input("it mixes padding with what the cells fix");
  // Sizes may be the data, or only say what shape the data is to take.
  const bool has_sizes_as_data = node.op == "Concat" || ops::operator_of(node).scalar ||
                                 (node.has_input(0) && !site.input(0).sizes.empty());
  Rule* rule = !has_padding && has_sizes_as_data ? find_size_rule(node) : nullptr;
  if (!rule) rule = find_tensor_rule(node);
  if (!rule) fail_input("this operator does not take padding");
  return rule(site);
}

// Whether some finite numbers in that input give a result that is not finite.
bool has_poles(const Node& node, size_t input) {
  static const std::set<std::string_view> partial{"Acos", "Acosh",      "Asin", "Atanh", "Cosh", "Exp",
                                                  "Log",  "Reciprocal", "Pow",  "Sinh",  "Sqrt", "Tan"};
  return node.op == "Div" || node.op == "Mod" ? input == 1 : partial.contains(node.op);
}

// Most masks replace the padding. But a Softmax's is added to it and attention multiplies it by 0, and a NaN
// survives both.
void follow_nans(const Site& site, Fact& result) {
  const Node& node = site.node;
  if (node.op == "Shape") return;
  const auto masks = site.proof.masks.find(&node);
  const bool is_masked = masks != site.proof.masks.end() && masks->second[0].input == 0;
  const bool is_attention = node.op == "MatMul" && is_padded(site.input(0).axes.back());
  // Attention's weights are finite, and its results are means of the values.
  for (size_t i = is_attention ? 1 : 0; i < node.inputs.size(); ++i) {
    if (!node.has_input(i)) continue;
    const Fact& input = site.input(i);
    result.follows_mask |= input.follows_mask;
    result.pads_with_nans |= input.pads_with_nans || (input.follows_mask && has_poles(node, i));
  }
  if (result.pads_with_nans && (is_attention || (is_masked && node.op == "Softmax")))
    fail_input("the padding of its inputs may not be finite");
  result.follows_mask |= is_masked;
  // A padded row may have every element masked.
  result.pads_with_nans |= is_masked && (node.op == "Softmax" || node.op == "LogSoftmax");
  result.pads_with_nans &= result.has_padding();
}

void add_results(const Site& site, NameMap<Fact>& facts) {
  const Node& node = site.node;
  for (const std::string& output : node.outputs) {
    const auto type = site.proof.types.find(output);
    if (!output.empty() && (type == site.proof.types.end() || !is_static(type->second.shape)))
      fail_input("its shape depends on the data");
  }
  bool reads_inputs = false, follows_cells = false;
  node.for_each_read([&](const std::string& input) {
    reads_inputs |= site.fact(input).reads_inputs;
    follows_cells |= site.fact(input).follows_cells;
  });
  std::vector<Fact> results = apply_rule(site);
  Shape most(site.symbols.size());
  std::ranges::transform(site.symbols, most.begin(), &Symbol::most);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.has_output(i)) continue;
    if (i >= results.size() || shape_at(results[i].shape(), most) != site.result(i).shape)
      fail_input("its result {} is not known", i);
    results[i].reads_inputs = reads_inputs && node.op != "Shape";
    results[i].follows_cells |= follows_cells;
    if (results[i].follows_cells && results[i].has_padding())
      fail_input("it mixes padding with what the cells fix");
    follow_nans(site, results[i]);
    facts[node.outputs[i]] = std::move(results[i]);
  }
}

SymbolicShape output_shape(const Fact& fact, const std::string& name, size_t input_symbols) {
  SymbolicShape shape = fact.shape();
  const auto is_simple = [&](const Size& size) {
    return size.is_number() || (size.is_symbol() && size.symbols[0] < input_symbols);
  };
  if (!fact.is_stable() || !std::ranges::all_of(shape, is_simple))
    fail_input("output '{}' holds sizes, or has padded axes that were merged or strided", name);
  return shape;
}

}  // namespace

Proof prove(const Graph& graph, const SymbolicInputs& inputs) {
  Proof proof{.symbols = inputs.symbols, .types = largest_types(graph, inputs)};
  NameMap<Fact> facts;
  for (const auto& [name, constant] : graph.constants) facts[name] = fixed_fact(constant.shape());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    Fact& fact = facts[graph.inputs[i].name] = {.reads_inputs = true, .pads_with_copies = true};
    for (const Size& size : inputs.shapes[i]) fact.axes.push_back(extent_of(size));
  }
  const GraphIndex index(graph);
  for (const Node& node : graph.nodes)
    with_context(node.label(), [&] { add_results({node, index, inputs, facts, proof}, facts); });
  for (const Port& output : graph.outputs)
    proof.outputs.push_back(output_shape(facts.at(output.name), output.name, inputs.symbols.size()));
  return proof;
}

}  // namespace octavo::compiler::padding
