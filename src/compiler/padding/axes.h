#pragma once

// What the rules for padded tensors share.

#include "compiler/padding/facts.h"

namespace octavo::compiler::padding {

using Axes = std::vector<Extent>;
using Facts = std::vector<Fact>;

size_t axis_in(const Fact& fact, int64_t axis);
void require_unpadded(std::span<const Extent> axes);
void require_fixed_parameters(const Site& site, size_t first = 1);
Axes broadcast_axes(Axes a, Axes b);
/// For a result that has all the elements of input 0, and no others.
Facts rearranged(const Site& site, Axes axes);
Shape sorted_axes(Shape axes, int64_t rank);
Axes without(Axes axes, const Shape& sorted);

}  // namespace octavo::compiler::padding
