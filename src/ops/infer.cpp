#include "ops/infer.h"

#include "base/text.h"
#include "ops/evaluate.h"
#include "ops/kernel.h"
#include "ops/registry.h"

namespace octavo::ops {
namespace {

// Enough for any list of sizes, pads or scales.
constexpr int64_t kLargestPropagatedValue = 64;

bool is_accepted(Accepts accepts, DType type) {
  switch (accepts) {
    case Accepts::Numbers:
      return type != DType::Bool;
    case Accepts::Floats:
      return is_float(type);
    case Accepts::Integers:
      return type != DType::Bool && !is_float(type);
    case Accepts::Bools:
      return type == DType::Bool;
    default:
      return true;
  }
}

void check_arity(const std::vector<std::string>& tensors, Arity arity, std::string_view what) {
  const int64_t count = std::ssize(tensors);
  if (count < arity.least) fail_input("it has {} {}s, and needs at least {}", count, what, arity.least);
  if (count > arity.most) fail_input("it has {} {}s, and may have at most {}", count, what, arity.most);
}

void check_signature(const Node& node, const Operator& op) {
  if (!op.infer) fail_input("this operator can only be imported");
  check_arity(node.inputs, op.inputs, "input");
  check_arity(node.outputs, op.outputs, "output");
  const size_t required =
      op.inputs.most == kVariadic && op.inputs.least > 0 ? node.inputs.size() : op.inputs.least;
  for (size_t i = 0; i < required; ++i) {
    if (!node.has_input(i)) fail_input("input {} may not be left out", i);
  }
  for (const auto& [name, value] : node.attributes) {
    if (std::ranges::count(op.attributes, name) == 0) fail_input("attribute '{}' is not supported", name);
  }
}

void check_size(Shape shape) {
  std::ranges::replace(shape, kDynamic, 1);
  element_count(shape);
}

// Nothing if the type of one is unknown.
std::optional<std::vector<const TensorType*>> types_read_by(const Node& node, const TypeMap& types) {
  std::vector<const TensorType*> inputs;
  for (const auto* names : {&node.inputs, &node.captures}) {
    for (const std::string& name : *names) {
      const auto found = types.find(name);
      if (!name.empty() && found == types.end()) return std::nullopt;
      inputs.push_back(name.empty() ? nullptr : &found->second);
    }
  }
  return inputs;
}

bool is_small_value(const TensorType& tensor) {
  return is_static(tensor.shape) && element_count(tensor.shape) <= kLargestPropagatedValue;
}

// A node that only moves elements also moves the marks that stand for unknown ones.
void propagate_values(const Node& node, InputTypes inputs, Types& results) {
  if (results.empty() || results[0].value || !std::ranges::all_of(results, is_small_value)) return;
  const Operator& op = operator_of(node);
  if (!op.foldable) return;
  std::vector<Tensor> values;
  bool partial = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType* input = inputs[i];
    if (input && !is_small_value(*input)) return;
    if (!input || input->value) {
      values.push_back(input ? input->value : Tensor());
      continue;
    }
    const bool is_data = i == 0 || op.inputs.most == kVariadic;
    if (!is_data || input->type != DType::Int64 || !only_moves_data(node)) return;
    partial = true;
    values.push_back(input->partial_value
                         ? input->partial_value
                         : make_tensor(input->shape, Shape(element_count(input->shape), kUnknown)));
  }
  const std::vector<Tensor> computed = evaluate(node, values);
  for (size_t i = 0; i < results.size(); ++i) {
    const bool complete = !partial || std::ranges::count(computed[i].values<int64_t>(), kUnknown) == 0;
    (complete ? results[i].value : results[i].partial_value) = computed[i];
  }
}

std::string describe_inputs(InputTypes inputs) {
  std::vector<std::string> parts;
  for (const TensorType* input : inputs)
    parts.push_back(input ? fmt::format("{} {}", name_of(input->type), format_shape(input->shape)) : "none");
  return join_some(parts, 8);
}

}  // namespace

TensorType type_of(const Tensor& tensor) { return {tensor.type(), tensor.shape(), tensor}; }

KnownInputs::KnownInputs(std::span<const Tensor> inputs) : storage_(inputs.size()), pointers_(inputs.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) pointers_[i] = &(storage_[i] = type_of(inputs[i]));
  }
}

Types infer_node(const Node& node, InputTypes inputs) {
  const Operator& op = operator_of(node);
  try {
    check_signature(node, op);
    if (node.has_input(0) && !is_accepted(op.accepts, inputs[0]->type))
      fail_input("{} is not supported", name_of(inputs[0]->type));
    Types results = op.infer(node, inputs);
    if (!results.empty()) results.resize(node.outputs.size());
    for (const TensorType& result : results) check_size(result.shape);
    return results;
  } catch (const Error& error) {
    throw Error(error.kind(),
                fmt::format("{} on ({}): {}", node.label(), describe_inputs(inputs), error.what()));
  }
}

Types infer_results(const Node& node, InputTypes inputs) {
  Types results = infer_node(node, inputs);
  propagate_values(node, inputs, results);
  return results;
}

void add_source_types(const Graph& graph, TypeMap& types) {
  for (const Port& input : graph.inputs) {
    if (!input.shape) continue;
    with_context(fmt::format("input '{}'", input.name), [&] { check_size(*input.shape); });
    types[input.name] = {input.type, *input.shape};
  }
  for (const auto& [name, tensor] : graph.constants) types[name] = type_of(tensor);
}

void add_result_types(const Node& node, TypeMap& types) {
  const auto inputs = types_read_by(node, types);
  if (!inputs) {
    const Operator& op = operator_of(node);
    with_context(node.label(), [&] { check_signature(node, op); });
    return;
  }
  Types results = infer_results(node, *inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.has_output(i)) types[node.outputs[i]] = std::move(results[i]);
  }
}

TypeMap infer_types(const Graph& graph, TypeMap outer) {
  TypeMap types = std::move(outer);
  add_source_types(graph, types);
  for (const Node& node : graph.nodes) add_result_types(node, types);
  return types;
}

int64_t macs_of(const Node& node, const TypeMap& types) {
  const Operator& op = operator_of(node);
  if (!op.macs) return 0;
  const auto inputs = types_read_by(node, types);
  const auto output = types.find(node.outputs[0]);
  if (!inputs || output == types.end() || !is_static(output->second.shape)) return 0;
  const auto is_fixed = [](const TensorType* input) { return !input || is_static(input->shape); };
  return std::ranges::all_of(*inputs, is_fixed) ? op.macs(node, *inputs, output->second) : 0;
}

int64_t macs_of(const Graph& graph, const TypeMap& types) {
  int64_t macs = 0;
  for (const Node& node : graph.nodes) macs += macs_of(node, types);
  return macs;
}

}  // namespace octavo::ops
