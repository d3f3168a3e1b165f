#include <algorithm>

#include "passes/patch_writer.h"
#include "passes/portable/rewrites.h"
#include "passes/transformer/projection.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

// A range along each of a tensor's first axes.
struct Box {
  Shape first, extents;
};

// The box whose positions the indices list in row-major order, if there is one.
std::optional<Box> box_of_list(const Tensor& indices, const Shape& shape) {
  const auto all = indices.values<int64_t>();
  const auto depth = static_cast<size_t>(indices.dim(-1));
  Box box;
  for (size_t axis = 0; axis < depth; ++axis) {
    const int64_t low = all[axis], high = all[all.size() - depth + axis];
    if (low < -shape[axis] || high >= (low < 0 ? 0 : shape[axis]) || high < low) return std::nullopt;
    box.first.push_back(low < 0 ? low + shape[axis] : low), box.extents.push_back(high - low + 1);
  }
  if (element_count(box.extents) * indices.dim(-1) != indices.size()) return std::nullopt;
  Shape expected(all.begin(), all.begin() + indices.dim(-1));
  for (size_t at = 0; at < all.size(); at += depth) {
    if (!std::ranges::equal(expected, all.subspan(at, depth))) return std::nullopt;
    for (size_t axis = depth; axis-- > 0;) {
      if (++expected[axis] < all[axis] + box.extents[axis]) break;
      expected[axis] = all[axis];
    }
  }
  return box;
}

// The same for indices as PyTorch spells them: a Concat of one range for each axis, expanded along the
// others.
std::optional<Box> box_of_ranges(const std::string& indices, const Shape& shape, const Sweep& sweep) {
  const Node* concat = sweep.index.producer(indices, "Concat");
  const Shape* grid = concat ? static_shape(sweep, indices) : nullptr;
  const int64_t depth = grid ? grid->back() : 0;
  if (!grid || std::ssize(*grid) != depth + 1 || std::ssize(concat->inputs) != depth ||
      normalise_axis(concat->integer("axis"), depth + 1) != depth)
    return std::nullopt;
  Box box{{}, {grid->begin(), grid->end() - 1}};
  for (int64_t axis = 0; axis < depth; ++axis) {
    const Node* view = sweep.index.producer(concat->inputs[axis], "Unsqueeze");
    const Node* expand = view ? sweep.index.producer(view->inputs[0], "Expand") : nullptr;
    const Tensor* range = expand ? sweep.value(expand->inputs[0]) : nullptr;
    const Shape* expanded = range ? static_shape(sweep, expand->outputs[0]) : nullptr;
    if (!expanded || *expanded != box.extents || range->size() != box.extents[axis]) return std::nullopt;
    const bool is_along_axis =
        range->size() == 1 || (range->rank() >= depth - axis && range->dim(axis - depth) == range->size());
    const auto line =
        is_along_axis ? box_of_list(range->reshaped({range->size(), 1}), {shape[axis]}) : std::nullopt;
    if (!line) return std::nullopt;
    box.first.push_back(line->first[0]);
  }
  return box;
}

std::optional<Box> box_of(const Node& node, const Sweep& sweep) {
  if (node.op != "ScatterND" || node.text("reduction", "none") != "none") return std::nullopt;
  const Shape* shape = static_shape(sweep, node.inputs[0]);
  if (!shape || !static_shape(sweep, node.inputs[2]) || !static_shape(sweep, node.inputs[1]) ||
      sweep.type(node.inputs[1], kSizes)->type != DType::Int64)
    return std::nullopt;
  const Tensor* indices = sweep.value(node.inputs[1]);
  return indices ? box_of_list(*indices, *shape) : box_of_ranges(node.inputs[1], *shape, sweep);
}

}  // namespace

bool indexes_assigned_slice(const Node& expand, const Sweep& sweep) {
  const Node* node = &expand;
  for (const std::string_view op : {"Unsqueeze", "Concat", "ScatterND"}) {
    node = sweep.index.sole_consumer(node->outputs[0]);
    if (!node || node->op != op) return false;
  }
  return expand.op == "Expand" && box_of(*node, sweep);
}

Outcome assign_slice(const Node& node, Sweep& sweep) {
  const auto box = box_of(node, sweep);
  if (!box) return NoMatch{};
  const Shape *shape = static_shape(sweep, node.inputs[0]), *updates = static_shape(sweep, node.inputs[2]);
  Shape filled = *shape;
  std::ranges::copy(box->extents, filled.begin());
  if (filled == *shape && *updates == *shape && !sweep.is_pinned(node.outputs[0]))
    return Patch{.removed = {&node}, .redirects = {{node.outputs[0], node.inputs[2]}}};

  PatchWriter writer(sweep, node);
  writer.patch.removed = {&node};
  std::string result = writer.reshape(node.inputs[2], filled);
  // The box grows to the whole tensor one axis at a time, from its last.
  for (size_t axis = box->first.size(); axis-- > 0;) {
    const int64_t first = box->first[axis], end = first + box->extents[axis];
    if (box->extents[axis] == (*shape)[axis]) continue;
    const auto kept = [&](int64_t from, int64_t to) {
      Shape starts = box->first, ends(axis + 1);
      starts.resize(axis + 1);
      std::ranges::transform(starts, box->extents, ends.begin(), std::plus());
      starts[axis] = from, ends[axis] = to;
      return writer.add("Slice", {node.inputs[0], writer.constant(make_vector(starts)),
                                  writer.constant(make_vector(ends))});
    };
    std::vector<std::string> parts{result};
    if (first > 0) parts.insert(parts.begin(), kept(0, first));
    if (end < (*shape)[axis]) parts.push_back(kept(end, (*shape)[axis]));
    result = writer.add("Concat", std::move(parts), {{"axis", static_cast<int64_t>(axis)}});
  }
  return writer.finish(node.outputs);
}

}  // namespace octavo::passes
