// The operators that make counts, and those that go along an axis with padding, which is first given a value
// that changes nothing.

#include <algorithm>

#include "base/error.h"
#include "ops/bounded/operators.h"
#include "ops/kernel.h"
#include "passes/bounds/rules.h"

namespace octavo::passes::bounds {
namespace {

Expr count_in(const Ref& count, int64_t capacity) { return clamp(count->element({}), 0, capacity); }

Expr extreme_of(DType type, bool is_lowest) {
  if (is_float(type)) return is_lowest ? -HUGE_VAL : HUGE_VAL;
  if (type == DType::UInt64) fail_input("it compares unsigned 64-bit integers");
  return is_lowest ? expr::range_of(type).low : expr::range_of(type).high;
}

Refs translate_non_zero(const Call& call) {
  PaddedGraph& padded = call.padded;
  const Ref x = call.inputs[0];
  const Shape capacity = capacity_of(x->shape);
  if (capacity.empty() || element_count(capacity) == 0) fail_input("its input is a scalar, or empty");
  const Ref marks = x->type == DType::Bool ? x : padded.define(DType::Bool, x->shape, [=](const Index& at) {
    return is_true(x->element(at));
  });
  const Refs found = padded.add(ops::kCompact, {padded.masked(marks, 0)}, 2);
  const int64_t most = element_count(capacity);
  return {padded.compute(DType::Int64, {x->rank(), count_in(found[1], most)}, [=](const Index& at) {
    Expr position = found[0]->element({at[1]});
    if (capacity.size() == 1) return position;
    return entries_of(expr::unflatten(clamp(position, 0, most - 1), capacity))(at);
  })};
}

Refs translate_suppression(const Call& call) {
  PaddedGraph& padded = call.padded;
  const Ref boxes = call.inputs[0], scores = call.inputs[1];
  if (scores->rank() != 3 || boxes->shape != Index{scores->shape[0], scores->shape[2], 4})
    fail_input("its boxes and scores cannot be proved equally many");
  const auto parameter = [&](size_t input, const Tensor& fallback) {
    Ref given = call.optional(input) ? call.inputs[input] : padded.constant(fallback);
    if (given->type != fallback.type() || !product_of(given->shape).is(1))
      fail_input("a limit has another type");
    return given;
  };
  if (scores->type != DType::Float32) fail_input("its scores are not FP32");
  const Ref most = parameter(2, make_scalar<int64_t>(0));

  // A detector asks for all the boxes, and then takes the first hundred.
  const int64_t needed = call.scope.rows_needed(call.node.outputs[0]);
  const Shape room = capacity_of(scores->shape);
  const int64_t each = std::min({most->list()[0]->range.high, room[2], needed}),
                capacity = std::min(room[0] * room[1] * std::max<int64_t>(each, 0), needed);
  if (capacity == 0) fail_input("it can select nothing");
  const Refs selected =
      padded.add(ops::kSuppress,
                 {boxes, padded.masked(scores, -HUGE_VAL), most, parameter(3, make_scalar(0.0f)),
                  parameter(4, make_scalar(-INFINITY)), padded.constant(make_vector(Shape{each, capacity}))},
                 2, call.node.attributes);
  return {padded.narrowed(selected[0], {count_in(selected[1], capacity), 3})};
}

// Ties go to the lower index, so padding comes after every element that equals it.
Refs translate_top_k(const Call& call) {
  PaddedGraph& padded = call.padded;
  const Ref x = call.inputs[0];
  const int64_t axis = normalise_axis(call.node.integer("axis", -1), x->rank());
  const Expr k = padded.parameters(*call.inputs[1]).at(0);
  padded.require(both(negation(k < 0), negation(x->shape[axis] < k)),
                 "k is negative, or more than the axis has elements");
  Index shape = x->shape;
  shape[axis] = clamp(k, 0, capacity_of(x->shape)[axis]);
  const bool largest = call.node.integer("largest", 1) != 0;
  const Expr worst = is_float(x->type) && !largest ? Expr(NAN) : extreme_of(x->type, largest);
  Refs results = padded.add(
      call.node, {padded.masked(x, worst), padded.constant(make_vector(Shape{capacity_of(shape)[axis]}))});
  for (Ref& result : results) result = padded.narrowed(result, shape);
  return results;
}

Refs translate_reduction(const Call& call) {
  const Node& node = call.node;
  const Ref x = call.inputs[0];
  Shape axes = call.optional(1) ? known_integers(*call.inputs[1]) : node.integers("axes");
  axes = axes.empty() && !node.integer("noop_with_empty_axes", 0) ? ops::all_axes(x->rank())
                                                                  : ops::normalise_axes(axes, x->rank());
  if (are_static_along(*x, axes) || node.op == "ReduceMean") return apply_along(call, axes);

  const bool is_extreme = node.op == "ReduceMax" || node.op == "ReduceMin" || node.op == "ReduceLogSumExp";
  const Ref masked = call.padded.masked(
      x, is_extreme ? extreme_of(x->type, node.op != "ReduceMin") : Expr(node.op == "ReduceProd" ? 1 : 0));
  call.padded.store(*masked);
  Refs inputs = call.inputs;
  inputs[0] = call.padded.adopt(masked->stored, {x->type, capacity_of(x->shape)});
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) inputs[0]->shape[axis] = x->shape[axis];
  }
  return apply_along({node, inputs, call.padded, call.scope}, axes);
}

}  // namespace

Rules selection_rules() {
  Rules rules{{"NonMaxSuppression", translate_suppression},
              {"NonZero", translate_non_zero},
              {"TopK", translate_top_k}};
  for (const char* op : {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
                         "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"})
    rules.emplace_back(op, translate_reduction);
  return rules;
}

}  // namespace octavo::passes::bounds
