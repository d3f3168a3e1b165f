#include <algorithm>

#include "base/error.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "passes/portable/rewrites.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

// A result may outgrow its inputs up to this many elements. Beyond, it is cheaper to compute than to keep.
constexpr int64_t kLargestGrownConstant = 1 << 24;
// Inputs may be joined up to this many, which ends a chain that doubles a constant again and again.
constexpr int64_t kLargestJoinedConstant = 1 << 26;

// Every result of a sweep is held until that ends. Weights pass through a few casts and transposes, so the
// budget grows with them.
void spend_on_folding(const Node& node, size_t bytes, Sweep& sweep) {
  constexpr size_t kBaseBytes = size_t{2} << 30, kTimesConstants = 8;
  sweep.folded_bytes += bytes;
  if (sweep.folded_bytes <= kBaseBytes) return;
  size_t budget = kBaseBytes;
  for (const auto& [name, tensor] : sweep.index.graph().constants)
    budget += kTimesConstants * tensor.byte_size();
  if (sweep.folded_bytes > budget)
    fail_input("{}: the constants computed up to here exceed the budget of {} MiB for constant folding",
               node.label(), budget >> 20);
}

// An assignment to a slice of activations is exported with several integers for each of their elements.
bool has_unread_elements(const Node& node, const ops::TensorType& result, const Sweep& sweep) {
  constexpr int64_t kLeastElements = 1 << 14;
  if (node.outputs.size() != 1 || !is_static(result.shape) || element_count(result.shape) < kLeastElements ||
      sweep.is_pinned(node.outputs[0]))
    return false;
  const auto reads_shape = [](const Node* reader) { return reader->op == "Shape"; };
  return std::ranges::all_of(sweep.index.consumers(node.outputs[0]), reads_shape) ||
         indexes_assigned_slice(node, sweep);
}

Patch replace_with_constants(const Node& node, std::vector<Tensor> values) {
  Patch patch{{&node}};
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.has_output(i)) patch.constants[node.outputs[i]] = std::move(values[i]);
  }
  return patch;
}

}  // namespace

Outcome fold_constant(const Node& node, Sweep& sweep) {
  const ops::Operator& op = ops::operator_of(node);
  if (!op.foldable) return NoMatch{};
  if (node.outputs.size() == 1 && sweep.value(node.outputs[0]))
    return replace_with_constants(node, {*sweep.value(node.outputs[0])});

  const auto is_known = [&](const std::string& input) { return input.empty() || sweep.value(input); };
  if (!std::ranges::all_of(node.inputs, is_known)) return NoMatch{};
  std::vector<const ops::TensorType*> types;
  types.reserve(node.inputs.size());
  for (const std::string& input : node.inputs) types.push_back(sweep.type(input));
  std::vector<Tensor> inputs;
  int64_t input_size = 0, largest_input = 0;
  for (const ops::TensorType* type : types) {
    inputs.push_back(type ? type->value : Tensor());
    input_size += inputs.back().size();
    largest_input = std::max(largest_input, inputs.back().size());
  }
  const std::vector<ops::TensorType> results = ops::infer_node(node, types);
  if (op.role == ops::Role::View) return replace_with_constants(node, {inputs[0].reshaped(results[0].shape)});
  const int64_t most =
      std::max({largest_input, kLargestGrownConstant, std::min(input_size, kLargestJoinedConstant)});
  for (const ops::TensorType& result : results) {
    if (is_static(result.shape) && element_count(result.shape) > most)
      return Declined{"the result is too large to keep"};
  }
  if (has_unread_elements(node, results[0], sweep)) return NoMatch{};
  std::vector<Tensor> values = ops::evaluate(node, inputs);
  for (const Tensor& value : values) spend_on_folding(node, value.byte_size(), sweep);
  return replace_with_constants(node, std::move(values));
}

}  // namespace octavo::passes
