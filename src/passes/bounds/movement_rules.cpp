// The operators that read, make or change shapes.

#include <algorithm>

#include "base/error.h"
#include "ops/kernel.h"
#include "passes/bounds/rules.h"

namespace octavo::passes::bounds {
namespace {

Index checked_extents(const Call& call, size_t input) {
  Index shape = call.padded.parameters(*call.inputs[input]);
  for (Expr& extent : shape) extent = call.padded.checked_extent(extent);
  return shape;
}

Shape listed_axes(const Call& call, size_t input, int64_t count) {
  const Ref list = call.optional(input);
  return ops::normalise_axes(list ? known_integers(*list) : ops::all_axes(count), call.inputs[0]->rank());
}

Refs translate_shape(const Call& call) {
  const Symbolic& x = *call.inputs[0];
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = bound(call.node.integer("start", 0)),
                end = std::max(start, bound(call.node.integer("end", x.rank())));
  return {call.padded.define(DType::Int64, {end - start},
                             entries_of({x.shape.begin() + start, x.shape.begin() + end}))};
}

Refs translate_size(const Call& call) {
  return {call.padded.define(DType::Int64, {},
                             [x = call.inputs[0]](const Index&) { return product_of(x->shape); })};
}

// This and the next two stay expressions, so that a reader can see which axes their elements depend on.
Refs translate_constant_of_shape(const Call& call) {
  const Tensor value = call.node.has("value") ? call.node.tensor("value") : make_scalar(0.0f);
  return {call.padded.define(value.type(), checked_extents(call, 0),
                             [=](const Index&) { return ops::constant_element(value, 0); })};
}

Refs translate_range(const Call& call) {
  const DType type = call.inputs[0]->type;
  const int64_t step = known_integers(*call.inputs[2]).at(0);
  if (is_float(type) || step < 1) fail_input("it does not count upwards in integers");
  const Expr start = call.padded.parameters(*call.inputs[0]).at(0),
             limit = call.padded.parameters(*call.inputs[1]).at(0);
  return {call.padded.define(type, {(max(limit - start, 0) + (step - 1)) / step},
                             [=](const Index& at) { return stored_as(start + at[0] * step, type); })};
}

Refs translate_expand(const Call& call) {
  const Ref x = call.inputs[0];
  return {call.padded.define(x->type, broadcast_extents(x->shape, checked_extents(call, 1)),
                             [=](const Index& at) {
                               Index from(at.end() - x->rank(), at.end());
                               for (int64_t axis = 0; axis < x->rank(); ++axis)
                                 from[axis] = x->shape[axis].is(1) ? 0 : from[axis];
                               return x->element(from);
                             })};
}

Index without_ones(Index shape) {
  std::erase_if(shape, [](const Expr& extent) { return extent.is(1); });
  return shape;
}

// For each dynamic axis, the elements from its start to its end. Where they agree, so does the padding.
Index dynamic_spans(const Index& shape) {
  Index spans;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_constant()) spans.push_back(product_of(std::span(shape).subspan(axis)));
  }
  return spans;
}

Index index_before_reshape(const Index& at, const Index& from, const Index& to) {
  Index result(from.size(), 0);
  if (without_ones(from) == without_ones(to)) {
    for (size_t axis = 0, own = 0; axis < from.size(); ++axis) {
      if (from[axis].is(1)) continue;
      while (to[own].is(1)) ++own;
      result[axis] = at[own++];
    }
    return result;
  }
  Expr position = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) position = position * to[axis] + at[axis];
  for (size_t axis = from.size(); axis-- > 0; position = position / from[axis])
    result[axis] = axis == 0 ? position : expr::apply(expr::Opcode::Mod, {position, from[axis]});
  return result;
}

// The two shapes hold equally many elements.
Refs reshaped(const Call& call, const Index& shape) {
  const Ref x = call.inputs[0];
  PaddedGraph& padded = call.padded;
  if (shape == x->shape) return {x};
  const bool keeps_padding =
      without_ones(shape) == without_ones(x->shape) ||
      (dynamic_spans(shape).size() <= 1 && dynamic_spans(shape) == dynamic_spans(x->shape));
  if (keeps_padding && !x->stored.empty() && !padded.place.is_in_loop && !is_short(shape) &&
      element_count(capacity_of(shape)) > 0) {
    const Node view{call.node.name, "Reshape", {}, {call.node.outputs[0]}, {}, {}, call.node.origins};
    return {
        padded.narrowed(padded.add(view, {x, padded.constant(make_vector(capacity_of(shape)))})[0], shape)};
  }
  return {padded.compute(x->type, shape, [=](const Index& at) {
    return x->element(index_before_reshape(at, x->shape, shape));
  })};
}

// The elements of `whole` over those of `part`. It refuses a quotient that is not provably exact.
Expr exact_quotient(Index whole, const Index& part) {
  Expr divisor = 1;
  for (const Expr& extent : part) {
    if (const auto same = std::ranges::find(whole, extent); same != whole.end()) {
      whole.erase(same);
    } else {
      divisor = divisor * extent;
    }
  }
  const Expr rest = product_of(whole);
  if (rest == divisor) return 1;
  if (divisor.is_constant() && divisor->integer > 0 && (rest / divisor) * divisor == rest)
    return rest / divisor;
  fail_input("its new shape cannot be proved to hold the same elements");
}

Refs translate_reshape(const Call& call) {
  const Index& from = call.inputs[0]->shape;
  Index shape = call.padded.parameters(*call.inputs[1]), given;
  Expr* inferred = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is(-1) && !inferred) {
      inferred = &shape[axis];
      continue;
    }
    if (shape[axis].is(0) && !call.node.integer("allowzero", 0) && axis < from.size())
      shape[axis] = from[axis];
    if (shape[axis]->range.low < 0) fail_input("an entry of its new shape may be negative");
    given.push_back(shape[axis]);
  }
  const Expr rest = exact_quotient(from, given);
  if (inferred) *inferred = rest;
  if (!inferred && !rest.is(1)) fail_input("its new shape cannot be proved to hold the same elements");
  return reshaped(call, shape);
}

Refs translate_flatten(const Call& call) {
  const std::span<const Expr> from = call.inputs[0]->shape;
  int64_t axis = call.node.integer("axis", 1);
  if (axis != std::ssize(from)) axis = normalise_axis(axis, std::ssize(from));
  return reshaped(call, {product_of(from.first(axis)), product_of(from.subspan(axis))});
}

Refs translate_squeeze(const Call& call) {
  Index shape = call.inputs[0]->shape;
  Shape axes = listed_axes(call, 1, 0);
  if (axes.empty() && is_static(shape)) return reshaped(call, without_ones(shape));
  if (axes.empty() || !std::ranges::all_of(axes, [&](int64_t axis) { return shape[axis].is(1); }))
    fail_input("the axes that it drops depend on the data");
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) shape.erase(shape.begin() + axis);
  return reshaped(call, shape);
}

Refs translate_unsqueeze(const Call& call) {
  Index shape = call.inputs[0]->shape;
  Shape axes = known_integers(*call.inputs[1]);
  axes = ops::normalise_axes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshaped(call, shape);
}

Refs translate_identity(const Call& call) { return {call.inputs[0]}; }

Refs translate_slice(const Call& call) {
  const Ref x = call.inputs[0];
  const Index starts = call.padded.parameters(*call.inputs[1]),
              ends = call.padded.parameters(*call.inputs[2]);
  const Shape axes = listed_axes(call, 3, std::ssize(starts)),
              steps = call.optional(4) ? known_integers(*call.inputs[4]) : Shape(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size())
    fail_input("starts, ends, axes and steps differ in length");
  if (is_static(starts) && is_static(ends) && are_static_along(*x, axes)) return apply_along(call, axes);

  Index shape = x->shape, first(shape.size(), 0), strides(shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] < 1 || steps[i] > kMostElements) fail_input("it steps backwards, or too far");
    const Expr length = shape[axes[i]];
    const auto bound = [&](const Expr& at) {
      return max(lesser(select(at < 0, at + length, at), length), 0);
    };
    first[axes[i]] = bound(starts[i]);
    strides[axes[i]] = steps[i];
    const Expr distance = max(bound(ends[i]) - first[axes[i]], 0);
    shape[axes[i]] = steps[i] == 1 ? distance : max((distance + (steps[i] - 1)) / steps[i], 0);
  }
  if (shape == x->shape && is_static(first)) return {x};
  return {call.padded.compute(x->type, shape, [=](Index at) {
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] * strides[axis] + first[axis];
    return x->element(at);
  })};
}

Index joined_extents(const Refs& parts, int64_t axis) {
  Index shape = parts[0]->shape;
  for (const Ref& part : std::span(parts).subspan(1)) {
    Index own = part->shape;
    if (own.size() != shape.size()) fail_input("its inputs differ in rank");
    own[axis] = shape[axis] = max(shape[axis] + own[axis], 0);
    if (own != shape) fail_input("two of its extents cannot be proved equal");
  }
  return shape;
}

Refs translate_concat(const Call& call) {
  const int64_t axis = normalise_axis(call.node.integer("axis"), call.inputs[0]->rank());
  Index shape = joined_extents(call.inputs, axis);
  const auto is_fixed = [&](const Ref& part) { return are_static_along(*part, {axis}); };
  if (call.inputs.size() == 1 || !std::ranges::all_of(call.inputs, is_fixed))
    return {joined(call.inputs, axis, call.padded)};
  return call.padded.apply(call.node, call.inputs, [&](const Shape&) { return shape; });
}

Refs translate_pad(const Call& call) {
  const Ref x = call.inputs[0], value = call.optional(2);
  const Index pads = call.padded.parameters(*call.inputs[1]);
  const Shape axes = listed_axes(call, 3, x->rank());
  if (pads.size() != 2 * axes.size()) fail_input("it needs two pads for each axis");
  Index shape = x->shape, before(shape.size(), 0);
  Shape padded_axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (pads[i].is(0) && pads[axes.size() + i].is(0)) continue;
    padded_axes.push_back(axes[i]);
    before[axes[i]] = pads[i];
    shape[axes[i]] = call.padded.checked_extent(shape[axes[i]] + pads[i] + pads[axes.size() + i]);
  }
  if (is_static(pads) && are_static_along(*x, padded_axes)) return apply_along(call, padded_axes);
  if (call.node.text("mode", "constant") != "constant")
    fail_input("it repeats an edge that depends on the data");
  const Expr filling = value ? value->list().at(0) : 0;
  return {call.padded.compute(x->type, shape, [=](Index at) {
    Expr is_inside = 1;
    for (const int64_t axis : padded_axes) {
      at[axis] = at[axis] - before[axis];
      is_inside = both(is_inside, both(negation(at[axis] < 0), at[axis] < x->shape[axis]));
    }
    return either(is_inside, x->element(at), filling);
  })};
}

}  // namespace

Ref joined(const Refs& parts, int64_t axis, PaddedGraph& padded) {
  const Index shape = joined_extents(parts, axis);
  Refs filled = parts;
  std::erase_if(filled, [&](const Ref& part) { return part->shape[axis].is(0); });
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  return padded.compute(parts[0]->type, shape, [=](Index at) {
    Expr element = filled[0]->element(at);
    for (size_t i = 1; i < filled.size(); ++i) {
      at[axis] = at[axis] - filled[i - 1]->shape[axis];
      element = either(at[axis] < 0, element, filled[i]->element(at));
    }
    return element;
  });
}

Rules movement_rules() {
  return {{"Concat", translate_concat},      {"ConstantOfShape", translate_constant_of_shape},
          {"Expand", translate_expand},      {"Flatten", translate_flatten},
          {"Identity", translate_identity},  {"Pad", translate_pad},
          {"Range", translate_range},        {"Reshape", translate_reshape},
          {"Shape", translate_shape},        {"Size", translate_size},
          {"Slice", translate_slice},        {"Squeeze", translate_squeeze},
          {"Unsqueeze", translate_unsqueeze}};
}

}  // namespace octavo::passes::bounds
