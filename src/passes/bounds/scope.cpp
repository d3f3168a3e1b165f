#include "passes/bounds/scope.h"

#include <algorithm>

#include "base/error.h"
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "ops/registry.h"
#include "passes/bounds/rules.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::passes::bounds {
namespace {

Rule* rule_for(const Node& node) {
  static const NameMap<Rule*> rules = [] {
    NameMap<Rule*> all;
    for (const auto family :
         {control_rules, indexing_rules, movement_rules, parallel_rules, selection_rules}) {
      for (const auto& [op, rule] : family()) all[op] = rule;
    }
    return all;
  }();
  if (rules.contains(node.op)) return rules.at(node.op);
  return ops::operator_of(node).scalar ? translate_elementwise : nullptr;
}

// The types of the results, if nothing about the node is dynamic.
std::vector<ops::TensorType> static_results(const Node& node, const Refs& inputs) {
  const auto is_fixed = [](const Ref& input) { return !input || is_static(input->shape); };
  if (node.op == "If" || node.op == "Loop" || !std::ranges::all_of(inputs, is_fixed)) return {};
  std::vector<ops::TensorType> results = ops::infer_node(node, CapacityTypes(inputs).types());
  const auto is_dynamic = [](const ops::TensorType& result) { return !octavo::is_static(result.shape); };
  if (std::ranges::any_of(results, is_dynamic)) results.clear();
  return results;
}

Refs folded(const Node& node, const Refs& inputs, PaddedGraph& padded) {
  std::vector<Tensor> values;
  for (const Ref& input : inputs) values.push_back(input ? input->value : Tensor());
  Refs results;
  for (Tensor& value : ops::evaluate(node, values)) results.push_back(padded.constant(std::move(value)));
  return results;
}

Refs translated(const Node& node, const Refs& inputs, Scope& scope) {
  PaddedGraph& padded = scope.padded;
  Rule* rule = rule_for(node);
  if (const std::vector<ops::TensorType> types = static_results(node, inputs); !types.empty()) {
    const bool is_brief = is_short(extents_of(types[0].shape));
    if (is_brief && ops::operator_of(node).foldable &&
        std::ranges::all_of(inputs, [](const Ref& input) { return !input || input->value; }))
      return folded(node, inputs, padded);
    // Rules keep track of sizes, and keep a node from failing where it is not reached.
    const bool may_be_sizes = rule && is_brief && !is_float(types[0].type);
    if (!may_be_sizes && padded.place.is_reached.is(1) && !padded.place.is_in_loop)
      return padded.add(node, inputs);
  }
  if (!rule) fail_input("this operator does not run on padded tensors");
  return rule({node, inputs, padded, scope});
}

}  // namespace

Ref Scope::find(const std::string& tensor) {
  if (tensor.empty()) return nullptr;
  if (const auto found = tensors_.find(tensor); found != tensors_.end()) return found->second;
  if (outer_) {
    const Tensor* own = index_.graph().constant(tensor);
    return own ? tensors_[tensor] = padded.constant(*own) : outer_->find(tensor);
  }
  const ops::TensorType* type = sweep_->type(tensor);
  if (!type || !octavo::is_static(type->shape)) fail_input("nothing bounds the shape of '{}'", tensor);
  return tensors_[tensor] = padded.adopt(tensor, *type);
}

void Scope::translate(const Node& node) {
  padded.place.node = &node;
  Refs inputs;
  for (const std::string& input : node.inputs) inputs.push_back(find(input));
  const Refs results = translated(node, inputs, *this);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.has_output(i)) bind(node.outputs[i], results.at(i));
  }
}

// A body has its own copies of the constants that it reads.
const Tensor* Scope::constant(const std::string& tensor) const {
  return sweep_ ? sweep_->value(tensor) : index_.graph().constant(tensor);
}

// Empty if it is left out, or not constant.
Shape Scope::constant_list(const Node& node, size_t input) const {
  const Tensor* list = node.has_input(input) ? constant(node.inputs[input]) : nullptr;
  return list ? to_integers(*list) : Shape();
}

int64_t Scope::rows_needed_by(const Node& reader) const {
  const auto are_later_axes = [](const Shape& axes) { return !axes.empty() && std::ranges::min(axes) > 0; };
  const bool keeps_rows =
      reader.op == "Cast" || reader.op == "Identity" ||
      ((reader.op == "Gather" || reader.op == "Split") && reader.integer("axis", 0) > 0) ||
      ((reader.op == "Squeeze" || reader.op == "Unsqueeze") && are_later_axes(constant_list(reader, 1))) ||
      (reader.op == "Slice" && are_later_axes(constant_list(reader, 3)));
  if (keeps_rows) {
    int64_t most = 0;
    for (const std::string& output : reader.outputs) most = std::max(most, rows_needed(output));
    return most;
  }
  if (reader.op != "Slice") return INT64_MAX;
  const Shape starts = constant_list(reader, 1), ends = constant_list(reader, 2);
  const bool takes_prefix = starts == Shape{0} && ends.size() == 1 && ends[0] >= 0 &&
                            (!reader.has_input(3) || constant_list(reader, 3) == Shape{0}) &&
                            (!reader.has_input(4) || constant_list(reader, 4) == Shape{1});
  return takes_prefix ? ends[0] : INT64_MAX;
}

int64_t Scope::rows_needed(const std::string& tensor) const {
  int64_t most = 0;
  const std::vector<Port>& outputs = index_.graph().outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].name != tensor) continue;
    most =
        std::max(most, owner_ && owner_->op == "If" ? outer_->rows_needed(owner_->outputs.at(i)) : INT64_MAX);
  }
  for (const Node* reader : index_.consumers(tensor)) {
    const bool is_only_data = reader->has_input(0) && reader->inputs[0] == tensor &&
                              std::ranges::count(reader->inputs, tensor) == 1;
    most = std::max(most, is_only_data ? rows_needed_by(*reader) : INT64_MAX);
  }
  return most;
}

}  // namespace octavo::passes::bounds
