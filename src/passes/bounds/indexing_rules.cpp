// The operators that read or write at positions that come from the data.

#include <algorithm>

#include "base/error.h"
#include "ops/bounded/operators.h"
#include "ops/kernel.h"
#include "passes/bounds/rules.h"

namespace octavo::passes::bounds {
namespace {

using Place = PaddedGraph::Place;

// An index may count from the end. One outside the axis fails the run.
Expr position_for(const Place& place, const Expr& index, const Expr& length) {
  const Expr valid =
      place.checked(index, both(negation(index < -length), index < length), "an index is outside its axis");
  return select(valid < 0, valid + length, valid);
}

int64_t indexed_axis(const Call& call) {
  return normalise_axis(call.node.integer("axis", 0), call.inputs[0]->rank());
}

Refs translate_gather(const Call& call) {
  const Ref data = call.inputs[0], indices = call.inputs[1];
  const int64_t axis = indexed_axis(call);
  Index shape = data->shape;
  const Expr length = shape[axis];
  shape.insert(shape.erase(shape.begin() + axis), indices->shape.begin(), indices->shape.end());
  const auto is_inside = [&](int64_t index) { return index >= -length->integer && index < length->integer; };
  if (indices->value && length.is_constant() && !call.padded.place.is_in_loop &&
      std::ranges::all_of(known_integers(*indices), is_inside) && !is_short(shape) && is_bounded(shape))
    return call.padded.apply(call.node, call.inputs, [&](const Shape&) { return shape; });
  return {call.padded.compute(data->type, shape, [=, place = call.padded.place](Index at) {
    const auto first = at.begin() + axis, last = first + indices->rank();
    const Expr position = position_for(place, indices->element({first, last}), length);
    at.insert(at.erase(first, last), position);
    return data->element(at);
  })};
}

// Where GatherElements reads and ScatterElements writes, for each position of the indices.
std::function<Index(const Index&)> element_targets(const Call& call) {
  const Ref data = call.inputs[0], indices = call.inputs[1];
  if (indices->rank() != data->rank()) fail_input("the indices and the data differ in rank");
  return [=, axis = indexed_axis(call), place = call.padded.place](const Index& at) {
    Index target = at;
    target[axis] = indices->element(at);
    for (size_t i = 0; i < at.size(); ++i) {
      if (std::cmp_equal(i, axis) || indices->shape[i] != data->shape[i])
        target[i] = position_for(place, target[i], data->shape[i]);
    }
    return target;
  };
}

// The same for GatherND and ScatterND: a list of positions, each on the first `depth` axes of the data.
struct SliceTargets {
  explicit SliceTargets(const Call& call)
      : data(call.inputs[0]), indices(call.inputs[1]), place(call.padded.place) {
    if (call.node.integer("batch_dims", 0) != 0 || indices->rank() < 1 ||
        !indices->shape.back().is_constant() || indices->shape.back()->integer > data->rank())
      fail_input("it has batch axes, or indices of no fixed length");
    depth = indices->shape.back()->integer;
    list.assign(indices->shape.begin(), indices->shape.end() - 1);
  }

  Index operator()(Index at) const {
    Index target;
    for (at.emplace_back(0); std::ssize(target) < depth; at.back() = std::ssize(target))
      target.push_back(position_for(place, indices->element(at), data->shape[target.size()]));
    return target;
  }

  Ref data, indices;
  Place place;
  int64_t depth = 0;
  Index list;
};

Index followed_by(Index front, const Index& rest, int64_t first) {
  front.insert(front.end(), rest.begin() + first, rest.end());
  return front;
}

Refs translate_gather_elements(const Call& call) {
  return {call.padded.compute(call.inputs[0]->type, call.inputs[1]->shape,
                              [data = call.inputs[0], target = element_targets(call)](const Index& at) {
                                return data->element(target(at));
                              })};
}

Refs translate_gather_slices(const Call& call) {
  const SliceTargets targets(call);
  const Ref data = call.inputs[0];
  const auto rank = std::ssize(targets.list);
  return {call.padded.compute(
      data->type, followed_by(targets.list, data->shape, targets.depth), [=](const Index& at) {
        return data->element(followed_by(targets({at.begin(), at.begin() + rank}), at, rank));
      })};
}

// Only the numbers of the updates are scattered, and those of the padding go to a spare entry. The result is
// then a gather, which fuses: scatters that each fill some rows of one tensor take one pass over it together.
Refs scattered(const Call& call, const Index& list, int64_t depth,
               const std::function<Index(const Index&)>& target) {
  PaddedGraph& padded = call.padded;
  const Ref data = call.inputs[0], updates = call.inputs[2];
  if (call.node.text("reduction", "none") != "none") fail_input("it reduces its updates");
  if (updates->shape != followed_by(list, data->shape, depth))
    fail_input("two of its extents cannot be proved equal");
  const Shape room = capacity_of(list),
              slices = capacity_of({data->shape.begin(), data->shape.begin() + depth});
  const int64_t count = element_count(room), spare = element_count(slices);
  if (count == 0 || spare == 0) return {data};

  const Ref targets =
      padded.define(DType::Int64, {count}, [=, is_reached = padded.place.is_reached](const Index& at) {
        const Index entry = expr::unflatten(at[0], room);
        return either(both(is_reached, is_live(list, entry)), clamp(flatten(target(entry), slices), 0, spare),
                      spare);
      });
  const Ref nobody = padded.define(DType::Int32, {spare + 1}, [](const Index&) { return -1; }),
            numbers = padded.define(DType::Int32, {count}, [](const Index& at) { return at[0]; }),
            winners = padded.add("ScatterElements", {nobody, targets, numbers})[0];
  return {padded.compute(data->type, data->shape, [=](const Index& at) {
    const Expr winner = winners->element({flatten(std::span(at).first(depth), slices)});
    const Index entry = expr::unflatten(clamp(winner, 0, count - 1), room);
    return either(winner < 0, data->element(at), updates->element(followed_by(entry, at, depth)));
  })};
}

Refs translate_scatter_elements(const Call& call) {
  const Ref data = call.inputs[0], indices = call.inputs[1];
  const auto target = element_targets(call);
  const Expr index = indices->element(expr::every_position(capacity_of(indices->shape)));
  const bool moves_rows = indexed_axis(call) == 0 && (index->axes & ~expr::only_axis(0)) == 0 &&
                          followed_by({}, indices->shape, 1) == followed_by({}, data->shape, 1);
  if (!moves_rows) return scattered(call, indices->shape, data->rank(), target);
  return scattered(call, {indices->shape[0]}, 1, [=](Index row) {
    row.resize(data->rank(), 0);
    return Index{target(row)[0]};
  });
}

Refs translate_scatter_slices(const Call& call) {
  const SliceTargets targets(call);
  return scattered(call, targets.list, targets.depth, targets);
}

Refs translate_roi_align(const Call& call) {
  PaddedGraph& padded = call.padded;
  const Ref boxes = call.inputs[1];
  if (!is_static(call.inputs[0]->shape) || boxes->rank() != 2 ||
      call.inputs[2]->shape != Index{boxes->shape[0]})
    fail_input("its image is not static, or its boxes and indices cannot be proved equally many");
  Refs inputs = call.inputs;
  inputs.push_back(padded.define(DType::Int64, {}, [=, is_reached = padded.place.is_reached](const Index&) {
    return select(is_reached, boxes->shape[0], 0);
  }));
  const Ref pooled = padded.add(ops::kCountedRoiAlign, inputs, 1, call.node.attributes)[0];
  return {padded.narrowed(pooled, followed_by({boxes->shape[0]}, pooled->shape, 1))};
}

// As in ops/resampling.cpp, with sizes that are expressions.
Expr source_coordinate(const std::string& mode, const Expr& position, const Expr& input, const Expr& output) {
  const Expr at = to_float(position), scale = to_float(output) / input;
  Expr centred = (at + 0.5) / scale - 0.5;
  if (mode == "half_pixel") return centred;
  if (mode == "pytorch_half_pixel") return select(1 < output, centred, 0.0);
  if (mode == "align_corners") return select(1 < output, at * (input - 1) / (output - 1), 0.0);
  if (mode == "asymmetric") return at / scale;
  fail_input("its alignment needs fixed sizes");
}

// Blends along `axis` and those after it, the later ones first.
Expr blended(const Symbolic& x, const Index& shape, const std::string& mode, Index at, int64_t axis) {
  if (axis == x.rank()) return x.element(at);
  if (shape[axis] == x.shape[axis]) return blended(x, shape, mode, at, axis + 1);
  const Expr last = x.shape[axis] - 1;
  const Expr place =
                 clamp(source_coordinate(mode, at[axis], x.shape[axis], shape[axis]), 0.0, to_float(last)),
             fraction = place - floor(place);
  at[axis] = clamp(to_integer(place), 0, last);
  const Expr low = blended(x, shape, mode, at, axis + 1);
  at[axis] = min(at[axis] + 1, last);
  return low * (1.0 - fraction) + blended(x, shape, mode, at, axis + 1) * fraction;
}

Refs translate_resize(const Call& call) {
  const Node& node = call.node;
  const Ref x = call.inputs[0], scales = call.optional(2), sizes = call.optional(3);
  if (node.has("axes") || node.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    fail_input("it lists its axes, or keeps their ratio");
  const bool has_sizes = sizes && !product_of(sizes->shape).is(0);
  Index shape = has_sizes ? call.padded.parameters(*sizes) : scales ? scales->list() : Index();
  if (shape.size() != x->shape.size()) fail_input("it needs a size or a scale for each axis");
  Shape axes;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (has_sizes ? shape[axis] != x->shape[axis] : !shape[axis].is(1)) axes.push_back(axis);
  }
  if (!has_sizes) return apply_along(call, axes);
  for (Expr& extent : shape) extent = call.padded.checked_extent(extent);
  if (are_static_along(*x, axes) && are_static_along({.shape = shape}, axes) &&
      !call.padded.place.is_in_loop) {
    Refs inputs = call.inputs;
    inputs[3] = call.padded.constant(make_vector(capacity_of(shape)));
    return apply_along({node, inputs, call.padded, call.scope}, axes);
  }
  if (node.text("mode", "nearest") != "linear" || node.integer("antialias", 0) != 0 ||
      x->type != DType::Float32 || axes.size() > 3)
    fail_input("its filter needs fixed sizes");
  return {call.padded.compute(
      x->type, shape, [=, mode = node.text("coordinate_transformation_mode", "half_pixel")](const Index& at) {
        return blended(*x, shape, mode, at, 0);
      })};
}

}  // namespace

Rules indexing_rules() {
  return {{"Gather", translate_gather},           {"GatherElements", translate_gather_elements},
          {"GatherND", translate_gather_slices},  {"Resize", translate_resize},
          {"RoiAlign", translate_roi_align},      {"ScatterElements", translate_scatter_elements},
          {"ScatterND", translate_scatter_slices}};
}

}  // namespace octavo::passes::bounds
