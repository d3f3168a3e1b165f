// An If runs both branches and selects. A Loop whose iterations do not depend on each other becomes one
// expression, in which the iteration's number is a position.

#include <algorithm>

#include "base/error.h"
#include "ops/loop.h"
#include "passes/bounds/rules.h"

namespace octavo::passes::bounds {
namespace {

// No tensor's index uses this axis.
constexpr int kIterationAxis = expr::kFirstInnerAxis - 1;

Refs branch_results(const Call& call, const char* name, const Expr& is_taken) {
  const Graph& branch = call.node.subgraph(name);
  const GraphIndex index(branch);
  Scope scope(index, call.node, call.scope);
  const PaddedGraph::Place outside = call.padded.place;
  call.padded.place.is_reached = both(outside.is_reached, is_taken);
  for (const Node& node : branch.nodes) scope.translate(node);
  Refs results;
  for (const Port& output : branch.outputs) results.push_back(scope.find(output.name));
  call.padded.place = outside;
  return results;
}

Refs translate_if(const Call& call) {
  const Expr condition = is_true(call.padded.parameters(*call.inputs[0]).at(0));
  if (condition.is_constant())
    return branch_results(call, condition.is(1) ? "then_branch" : "else_branch", 1);
  const Refs taken = branch_results(call, "then_branch", condition),
             others = branch_results(call, "else_branch", negation(condition));
  Refs results;
  for (size_t i = 0; i < call.node.outputs.size(); ++i) {
    const Ref &a = taken.at(i), &b = others.at(i);
    if (a->rank() != b->rank() || a->type != b->type) fail_input("its branches differ in rank or type");
    Index shape;
    for (int64_t axis = 0; axis < a->rank(); ++axis)
      shape.push_back(select(condition, a->shape[axis], b->shape[axis]));
    results.push_back(call.padded.compute(
        a->type, shape, [=](const Index& at) { return either(condition, a->element(at), b->element(at)); }));
  }
  return results;
}

bool is_always_true(const Ref& condition) { return is_true(condition->list().at(0)).is(1); }

// The Concat that appends to a carried value, if the body does nothing else with that.
const Node& appender_of(const GraphIndex& body, size_t carried) {
  const std::string &before = body.graph().inputs.at(ops::kFirstCarried + carried).name,
                    &after = body.graph().outputs.at(1 + carried).name;
  const Node* concat = body.producer(after, "Concat");
  if (!concat || concat != body.sole_consumer(before) || concat->inputs.size() != 2 ||
      concat->inputs[0] != before || concat->integer("axis") != 0)
    fail_input("an iteration depends on the one before");
  return *concat;
}

// `shape` is that of one iteration's rows in the result. A run fails where the item has another.
Ref stacked(const Call& call, const Ref& item, const Expr& trips, Index shape, bool has_row_axis) {
  const auto varies = [](const Expr& extent) {
    return (extent->axes & expr::only_axis(kIterationAxis)) != 0;
  };
  if (std::ssize(shape) != item->rank() + !has_row_axis || !shape[0].is_constant() || shape[0].is(0) ||
      std::ranges::any_of(shape, varies))
    fail_input("its iterations give shapes that may differ");
  for (int64_t axis = 0; has_row_axis && axis < item->rank(); ++axis)
    call.padded.require(equal(item->shape[axis], shape[axis]), "its iterations give different shapes");
  const int64_t rows = std::exchange(shape[0], shape[0] * trips)->integer;
  return call.padded.compute(item->type, shape, [=](Index at) {
    auto at_iteration = expr::Rewriter::substituting({{kIterationAxis, at[0] / rows}});
    at[0] = expr::apply(expr::Opcode::Mod, {at[0], rows});
    if (!has_row_axis) at.erase(at.begin());
    return at_iteration(item->element(at));
  });
}

// The requirements of all iterations, as one.
Expr for_each_iteration(const Expr& requirements, const Expr& trips, PaddedGraph& padded) {
  if (requirements.is(0) || trips.is(0)) return 0;
  const Ref faults = padded.define(DType::Int64, {trips}, [=](const Index& at) {
    return select(at[0] < trips, expr::Rewriter::substituting({{kIterationAxis, at[0]}})(requirements), 0);
  });
  return padded.add("ReduceMax", {faults}, 1, {{"keepdims", int64_t{0}}})[0]->element({});
}

Refs translate_loop(const Call& call) {
  PaddedGraph& padded = call.padded;
  const Graph& body = call.node.subgraph("body");
  if (padded.place.is_in_loop || !call.optional(0) || (call.optional(1) && !is_always_true(call.inputs[1])))
    fail_input("it is nested, or its condition may end it");
  const Expr trips = max(padded.parameters(*call.inputs[0]).at(0), 0);
  Expr iteration = expr::axis(kIterationAxis, capacity_of({trips})[0]);
  const GraphIndex index(body);
  std::vector<const Node*> appenders;
  while (ops::kFirstCarried + appenders.size() < call.inputs.size())
    appenders.push_back(&appender_of(index, appenders.size()));

  Scope scope(index, call.node, call.scope);
  const PaddedGraph::Place outside = padded.place;
  padded.place.is_in_loop = true;
  const Expr required_outside = std::exchange(padded.requirements, 0);
  scope.bind(body.inputs.at(0).name,
             padded.define(DType::Int64, extents_of(ops::loop_control_shape(body.inputs[0])),
                           [=](const Index&) { return iteration; }));
  scope.bind(body.inputs.at(1).name, padded.constant(ops::loop_control(true, body.inputs[1])));
  for (const Node& node : body.nodes) {
    if (std::ranges::count(appenders, &node) == 0) scope.translate(node);
  }
  if (call.optional(1) && !is_always_true(scope.find(body.outputs.at(0).name)))
    fail_input("its condition may end it");
  padded.place = outside;

  Refs results;
  for (size_t i = 0; i < call.node.outputs.size(); ++i) {
    if (i < appenders.size()) {
      const Ref start = call.inputs[ops::kFirstCarried + i], item = scope.find(appenders[i]->inputs[1]);
      Index shape = start->shape;
      if (shape.empty() || item->shape.empty()) fail_input("it joins scalars");
      shape[0] = item->shape[0];
      results.push_back(joined({start, stacked(call, item, trips, shape, true)}, 0, padded));
    } else {
      const Ref item = scope.find(body.outputs.at(1 + i).name);
      Index shape = item->shape;
      shape.insert(shape.begin(), 1);
      results.push_back(stacked(call, item, trips, shape, false));
    }
  }
  padded.requirements = required_outside + for_each_iteration(padded.requirements, trips, padded);
  return results;
}

}  // namespace

Rules control_rules() { return {{"If", translate_if}, {"Loop", translate_loop}}; }

}  // namespace octavo::passes::bounds
