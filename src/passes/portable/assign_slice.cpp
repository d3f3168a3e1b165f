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
std::optional<Box> box_of(const Tensor& indices, const Shape& shape) {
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
    for (size_t axis = depth; axis-- > 0 && ++expected[axis] == all[axis] + box.extents[axis];)
      expected[axis] = all[axis];
  }
  return box;
}

}  // namespace

Outcome assign_slice(const Node& node, Sweep& sweep) {
  if (node.op != "ScatterND" || node.text("reduction", "none") != "none") return NoMatch{};
  const Shape *shape = static_shape(sweep, node.inputs[0]), *updates = static_shape(sweep, node.inputs[2]);
  const Tensor* indices = sweep.value(node.inputs[1]);
  if (!shape || !updates || !indices || indices->size() == 0 || indices->type() != DType::Int64)
    return NoMatch{};
  const auto box = box_of(*indices, *shape);
  if (!box) return NoMatch{};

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
