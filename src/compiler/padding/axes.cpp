#include "compiler/padding/axes.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "tensor/shape.h"

namespace octavo::compiler::padding {

size_t axis_in(const Fact& fact, int64_t axis) { return normalise_axis(axis, std::ssize(fact.axes)); }

void require_unpadded(std::span<const Extent> axes) {
  if (std::ranges::any_of(axes, is_padded)) fail_input("it works along a padded axis");
}

void require_fixed_parameters(const Site& site, size_t first) {
  for (size_t i = first; i < site.node.inputs.size(); ++i) {
    if (site.node.has_input(i)) require_unpadded(site.data(i).axes);
  }
}

Axes broadcast_axes(Axes a, Axes b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), Extent());
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis].empty()) a[axis] = b[axis];
    if (!b[axis].empty() && a[axis] != b[axis]) fail_input("its inputs are padded differently");
  }
  return a;
}

Facts rearranged(const Site& site, Axes axes) {
  const Fact& source = site.input(0);
  if (source.offsets.size() == 1) return {{.axes = std::move(axes), .offsets = source.offsets}};
  site.data(0);
  return {{.axes = std::move(axes),
           .pads_with_copies = source.pads_with_copies,
           .is_uniform = source.is_uniform}};
}

Shape sorted_axes(Shape axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalise_axis(axis, rank);
  std::ranges::sort(axes);
  return axes;
}

Axes without(Axes axes, const Shape& sorted) {
  for (const int64_t axis : sorted | std::views::reverse) axes.erase(axes.begin() + axis);
  return axes;
}

}  // namespace octavo::compiler::padding
