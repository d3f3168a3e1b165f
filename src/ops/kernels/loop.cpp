#include "ops/loop.h"

#include "ops/body.h"
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "ops/kernel.h"

namespace octavo::ops {
namespace {

size_t carried_count(const Node& node) { return std::max(node.inputs.size(), kFirstCarried) - kFirstCarried; }

// What the body declares of the carried values need hold only at the start.
Graph body_for_any_shapes(const Node& node) {
  Graph body = node.subgraph("body");
  for (Port& input : body.inputs) input.shape.reset();
  return body;
}

void check_loop(const Node& node, InputTypes inputs) {
  const Graph& body = node.subgraph("body");
  const size_t carried = carried_count(node);
  if (!node.has_input(0) && !node.has_input(1))
    fail_input("it has no trip count and no condition, so it never ends");
  if (body.inputs.size() != kFirstCarried + carried ||
      body.outputs.size() <= std::max(carried, node.outputs.size()))
    fail_input("its body needs {} inputs and {} outputs", kFirstCarried + carried,
               1 + std::max(carried, node.outputs.size()));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!inputs[i] && i >= kFirstCarried) fail_input("input {} may not be left out", i);
    if (!inputs[i]) continue;
    expect_type(*inputs[i], fmt::format("input {}", i),
                i == 0   ? DType::Int64
                : i == 1 ? DType::Bool
                         : body.inputs[i].type);
    if (i < kFirstCarried) expect_one_element(inputs[i], "the trip count and the condition each");
  }
}

TypeMap body_types(const Node& node, InputTypes inputs, const Types& carried) {
  const Graph& declared = node.subgraph("body");
  TypeMap known;
  known[declared.inputs[0].name] = {DType::Int64, loop_control_shape(declared.inputs[0])};
  known[declared.inputs[1].name] = {DType::Bool, loop_control_shape(declared.inputs[1])};
  for (size_t i = 0; i < carried.size(); ++i) known[declared.inputs[kFirstCarried + i].name] = carried[i];
  for (size_t i = 0; i < node.captures.size(); ++i) known[node.captures[i]] = *inputs[node.inputs.size() + i];
  return infer_types(body_for_any_shapes(node), std::move(known));
}

Types first_carried_types(const Node& node, InputTypes inputs) {
  Types carried;
  for (size_t i = kFirstCarried; i < node.inputs.size(); ++i)
    carried.push_back({inputs[i]->type, inputs[i]->shape});
  return carried;
}

// One iteration's outputs after the condition; nothing if a rank is unknown.
Types iteration_types(const Node& node, InputTypes inputs, const Types& carried) {
  const TypeMap types = body_types(node, inputs, carried);
  Types results;
  for (const Port& output : std::span(node.subgraph("body").outputs).subspan(1)) {
    const auto found = types.find(output.name);
    if (found == types.end()) return {};
    results.push_back({found->second.type, found->second.shape});
  }
  return results;
}

// A dimension of a carried value is known only if an iteration leaves it as it is.
Types infer_loop(const Node& node, InputTypes inputs) {
  check_loop(node, inputs);
  Types carried = first_carried_types(node, inputs), results;
  for (bool settled = false; !std::exchange(settled, true);) {
    results = iteration_types(node, inputs, carried);
    if (results.empty()) return {};
    for (size_t i = 0; i < carried.size(); ++i) {
      expect_type(results[i], "each carried value", carried[i].type);
      if (results[i].rank() != carried[i].rank()) return {};
      for (int64_t axis = 0; axis < carried[i].rank(); ++axis) {
        int64_t& extent = carried[i].shape[axis];
        if (extent == kDynamic || extent == results[i].shape[axis]) continue;
        extent = kDynamic;
        settled = false;
      }
    }
  }
  std::ranges::copy(carried, results.begin());
  for (TensorType& stacked : std::span(results).subspan(carried.size()))
    stacked.shape.insert(stacked.shape.begin(), kDynamic);
  return results;
}

// Those of one iteration: a loop that is not unrolled seldom says how many there will be.
int64_t loop_macs(const Node& node, InputTypes inputs, const TensorType& /*output*/) {
  return macs_of(node.subgraph("body"), body_types(node, inputs, first_carried_types(node, inputs)));
}

Tensor as_one_row(const Tensor& tensor) {
  Shape shape = tensor.shape();
  shape.insert(shape.begin(), 1);
  return tensor.reshaped(std::move(shape));
}

Tensor empty_stack(const Node& node, Inputs inputs, size_t output) {
  const Types types = infer_node(node, KnownInputs(inputs).types());
  if (types.empty()) return {node.subgraph("body").outputs[1 + output].type, {0}};
  Shape shape = types[output].shape;
  std::ranges::replace(shape, kDynamic, 0);
  return {types[output].type, std::move(shape)};
}

void run_loop(const Node& node, Inputs inputs, Outputs outputs) {
  const Graph body = body_for_any_shapes(node);
  const std::vector<Port>& declared = node.subgraph("body").inputs;
  const size_t carried = carried_count(node);
  NamedTensors state;
  for (size_t i = kFirstCarried; i < node.inputs.size(); ++i) state[declared[i].name] = inputs[i];
  for (size_t i = 0; i < node.captures.size(); ++i) state[node.captures[i]] = inputs[node.inputs.size() + i];

  const int64_t trips = node.has_input(0) ? scalar_integer(inputs[0]) : INT64_MAX;
  bool goes_on = !node.has_input(1) || scalar_integer(inputs[1]) != 0;
  const BodyRunner run_body = trips > 0 && goes_on ? body_runner(node, inputs) : nullptr;
  std::vector<std::vector<Tensor>> stacks(outputs.size());
  for (int64_t trip = 0; trip < trips && goes_on; ++trip) {
    state[declared[0].name] = loop_control(trip, declared[0]);
    state[declared[1].name] = loop_control(true, declared[1]);
    const NamedTensors results = run_body(body, state);
    const auto result = [&](size_t index) { return results.at(body.outputs[index].name); };
    const TensorType condition = type_of(result(0));
    expect_one_element(&condition, "the body's condition");
    goes_on = !node.has_input(1) || scalar_integer(condition.value) != 0;
    for (size_t i = 0; i < carried; ++i) state[declared[kFirstCarried + i].name] = result(1 + i);
    for (size_t i = carried; i < outputs.size(); ++i) {
      stacks[i].push_back(as_one_row(result(1 + i)));
      expect_shape(type_of(stacks[i].back()), "what each iteration stacks", stacks[i][0].shape());
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor result = i < carried         ? state.at(declared[kFirstCarried + i].name)
                          : stacks[i].empty() ? empty_stack(node, inputs, i)
                                              : concatenate(stacks[i]);
    if (!outputs[i]) outputs[i] = Tensor(result.type(), result.shape());
    copy_elements(result, outputs[i]);
  }
}

}  // namespace

std::vector<Operator> loop_operators() {
  return {{.name = "Loop",
           .inputs = {0, kVariadic},
           .outputs = {1, kVariadic},
           .attributes = {"body"},
           .infer = infer_loop,
           .run = run_loop,
           .macs = loop_macs,
           .foldable = false}};
}

}  // namespace octavo::ops
