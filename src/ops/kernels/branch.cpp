#include "ops/body.h"
#include "ops/infer.h"
#include "ops/kernel.h"

namespace octavo::ops {
namespace {

const Graph& branch_for(const Node& node, bool condition) {
  return node.subgraph(condition ? "then_branch" : "else_branch");
}

TypeMap inner_types(const Node& node, InputTypes inputs, bool condition) {
  TypeMap captured;
  for (size_t i = 0; i < node.captures.size(); ++i) captured[node.captures[i]] = *inputs[1 + i];
  return infer_types(branch_for(node, condition), std::move(captured));
}

Types branch_types(const Node& node, InputTypes inputs, bool condition) {
  const TypeMap types = inner_types(node, inputs, condition);
  Types results;
  for (const Port& output : branch_for(node, condition).outputs) {
    const auto found = types.find(output.name);
    if (found == types.end()) return {};
    results.push_back({found->second.type, found->second.shape});
  }
  return results;
}

// A branch is often valid only for the shapes that lead to it; a real fault in it shows when it is taken.
Types possible_branch_types(const Node& node, InputTypes inputs, bool condition) {
  try {
    return branch_types(node, inputs, condition);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput) throw;
    return {};
  }
}

Types infer_if(const Node& node, InputTypes inputs) {
  expect_one_element(inputs[0], "the condition");
  for (const bool condition : {true, false}) {
    const Graph& branch = branch_for(node, condition);
    if (!branch.inputs.empty() || branch.outputs.size() != node.outputs.size())
      fail_input("each branch needs no inputs, and {} outputs", node.outputs.size());
  }
  if (inputs[0]->value) return branch_types(node, inputs, scalar_integer(inputs[0]->value) != 0);
  Types results = possible_branch_types(node, inputs, true);
  const Types others = possible_branch_types(node, inputs, false);
  if (results.size() != others.size()) return {};
  for (size_t i = 0; i < results.size(); ++i) {
    expect_type(others[i], "the result of both branches", results[i].type);
    if (results[i].rank() != others[i].rank()) return {};
    for (int64_t axis = 0; axis < results[i].rank(); ++axis) {
      if (results[i].shape[axis] != others[i].shape[axis]) results[i].shape[axis] = kDynamic;
    }
  }
  return results;
}

// Those of the longer branch.
int64_t if_macs(const Node& node, InputTypes inputs, const TensorType& /*output*/) {
  int64_t most = 0;
  for (const bool condition : {true, false}) {
    if (!possible_branch_types(node, inputs, condition).empty())
      most = std::max(most, macs_of(branch_for(node, condition), inner_types(node, inputs, condition)));
  }
  return most;
}

void run_if(const Node& node, Inputs inputs, Outputs outputs) {
  const Graph& branch = branch_for(node, scalar_integer(inputs[0]) != 0);
  NamedTensors captured;
  for (size_t i = 0; i < node.captures.size(); ++i) captured[node.captures[i]] = inputs[1 + i];
  const NamedTensors results = body_runner(node, inputs)(branch, captured);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& result = results.at(branch.outputs[i].name);
    if (!outputs[i]) outputs[i] = Tensor(result.type(), result.shape());
    copy_elements(result, outputs[i]);
  }
}

}  // namespace

// A constant condition is not folded but inlined, which keeps any Q/DQ inside.
std::vector<Operator> branch_operators() {
  return {{.name = "If",
           .outputs = {1, kVariadic},
           .attributes = {"else_branch", "then_branch"},
           .infer = infer_if,
           .run = run_if,
           .macs = if_macs,
           .accepts = Accepts::Bools,
           .foldable = false}};
}

}  // namespace octavo::ops
