// What the operators that only move elements make of padded tensors.

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "compiler/padding/axes.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::compiler::padding {
namespace {

Axes axes_of_shape(const std::vector<Size>& shape) {
  Axes axes(shape.size());
  std::ranges::transform(shape, axes.begin(), extent_of);
  return axes;
}

// Shapes and views.

Facts shape_rule(const Site& site) {
  const SymbolicShape all = site.input(0).shape();
  const int64_t rank = std::ssize(all), start = site.node.integer("start", 0);
  const auto first = all.begin() + std::clamp<int64_t>(start < 0 ? start + rank : start, 0, rank);
  return {list_fact(site.result().shape, {first, first + site.result().shape[0]})};
}

Facts fill_rule(const Site& site) { return {{.axes = axes_of_shape(site.sizes(0)), .is_uniform = true}}; }

Facts range_rule(const Site& site) {
  const Size end = site.sizes(1)[0];
  if (!site.sizes(0)[0].is(0) || !end.is_symbol() || !site.sizes(2)[0].is(1))
    fail_input("it does not count from 0 up to one of the inputs' sizes");
  return {{.axes = {{end}}, .offsets = {{{end.symbols[0]}}}}};
}

Facts expand_rule(const Site& site) {
  return rearranged(site, broadcast_axes(site.input(0).axes, axes_of_shape(site.sizes(1))));
}

Facts reshape_rule(const Site& site) {
  const SymbolicShape from = site.input(0).shape();
  SymbolicShape to = site.sizes(1);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is(0) && site.node.integer("allowzero", 0) == 0) to[axis] = from[axis];
  }
  if (const auto inferred = std::ranges::find(to, Size{-1}); inferred != to.end()) {
    *inferred = {};
    *inferred = quotient(product_of(from), product_of(to)).value_or(Size{0});
  }
  auto axes = reshaped(site.input(0).axes, to);
  if (!axes) fail_input("it cuts through a padded axis");
  return rearranged(site, std::move(*axes));
}

Facts flatten_rule(const Site& site) {
  const std::span<const Extent> axes = site.input(0).axes;
  const int64_t axis = site.node.integer("axis", 1), cut = axis < 0 ? axis + std::ssize(axes) : axis;
  return rearranged(site, {merged(axes.first(cut)), merged(axes.subspan(cut))});
}

Facts unsqueeze_rule(const Site& site) {
  Axes axes = site.input(0).axes;
  for (const int64_t axis : sorted_axes(to_integers(site.constant(1)), site.result().rank()))
    axes.emplace(axes.begin() + axis);
  return rearranged(site, std::move(axes));
}

Facts squeeze_rule(const Site& site) {
  if (!site.node.has_input(1) || site.constant(1).size() == 0) fail_input("its rank depends on the sizes");
  const Axes& axes = site.input(0).axes;
  return rearranged(site, without(axes, sorted_axes(to_integers(site.constant(1)), std::ssize(axes))));
}

Facts transpose_rule(const Site& site) {
  const Fact& source = site.input(0);
  Shape reversed(source.axes.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  Axes axes;
  for (const int64_t axis : site.node.integers("perm", reversed))
    axes.push_back(source.axes[axis_in(source, axis)]);
  return rearranged(site, std::move(axes));
}

// Parts of tensors.

Extent sliced(const Site& site, const Extent& whole, const Size& start, const Size& end, const Size& step,
              int64_t largest_count) {
  const Size length = product_of(whole);
  const bool are_numbers = start.is_number() && end.is_number() && step.is_number();
  if (are_numbers && length.is_number()) return extent_of({largest_count});
  if (step.is(1) && (length.is_number() || length.is_symbol())) {
    const Symbol bounds =
        length.is_number() ? Symbol{length.factor, length.factor} : site.symbols[length.symbols[0]];
    if (start.is(0) && (end == length || (end.is_number() && end.factor >= bounds.most))) return whole;
    if (start.is(0) && end.is_symbol() && site.symbols[end.symbols[0]].most <= bounds.least) return {end};
    if (are_numbers && start.factor >= 0 && end.factor > 0 && end.factor <= bounds.least)
      return extent_of({largest_count});
  }
  fail_input("where it starts or ends depends on the padding");
}

Facts slice_rule(const Site& site) {
  const Fact& source = site.data(0);
  const std::vector<Size> starts = site.sizes(1), ends = site.sizes(2),
                          steps = site.node.has_input(4) ? site.sizes(4) : std::vector<Size>(starts.size());
  Axes axes = source.axes;
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = site.node.has_input(3) ? axis_in(source, to_integers(site.constant(3))[i]) : i;
    axes[axis] = sliced(site, axes[axis], starts[i], ends[i], steps[i], site.result().shape[axis]);
  }
  return {{axes}};
}

Facts split_rule(const Site& site) {
  const Fact& source = site.data(0);
  const size_t axis = axis_in(source, site.node.integer("axis", 0));
  require_unpadded({&source.axes[axis], 1});
  require_fixed_parameters(site);
  Facts parts(site.node.outputs.size(), {source.axes});
  for (size_t i = 0; i < parts.size(); ++i) {
    if (site.node.has_output(i)) parts[i].axes[axis] = extent_of({site.result(i).shape[axis]});
  }
  return parts;
}

Facts concat_rule(const Site& site) {
  const size_t axis = axis_in(site.input(0), site.node.integer("axis"));
  Fact whole;
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    const Fact& part = site.data(i);
    require_unpadded({&part.axes[axis], 1});
    Axes axes = part.axes;
    axes[axis] = extent_of({site.result().shape[axis]});
    if (i > 0 && axes != whole.axes) fail_input("its inputs are padded differently");
    whole.axes = std::move(axes);
    if (part.axes[axis].empty() && part.offsets.size() == 1) whole.offsets.push_back(part.offsets[0]);
  }
  if (axis + 1 != whole.axes.size() || whole.offsets.size() != site.node.inputs.size()) whole.offsets.clear();
  return {whole};
}

// Whether an index finds the same element of the axis with padding as without.
bool addresses(const Offset& index, const Extent& axis) {
  Offset expected;
  for (size_t part = 0; part < axis.size(); ++part) {
    if (!axis[part].is_symbol()) return false;
    expected.push_back({axis[part].symbols[0], product_of(std::span(axis).subspan(part + 1))});
  }
  return std::ranges::is_permutation(index, expected);
}

// For the indices, which are input 1, or for one column of them.
void require_same_elements(const Site& site, const Extent& axis, size_t column = 0) {
  const Fact& indices = site.input(1);
  if (!is_padded(axis)) {
    site.data(1);
    return;
  }
  if (!indices.offsets.empty() && addresses(indices.offsets[column % indices.offsets.size()], axis)) return;
  const Size length = product_of(axis);
  const auto is_always_inside = [&](int64_t index) {
    return length.is_symbol() && index >= 0 && index < site.symbols[length.symbols[0]].least;
  };
  if (indices.has_padding() || indices.reads_inputs ||
      !std::ranges::all_of(to_integers(site.constant(1)), is_always_inside))
    fail_input("its indices may point into the padding");
}

// What the padding makes of an index may be out of range, unless it follows from the shapes alone.
void mask_indices(const Site& site) {
  const Fact& indices = site.input(1);
  if (!indices.reads_inputs || indices.pads_with_copies) return;
  for (size_t axis = 0; axis < indices.axes.size(); ++axis) {
    if (is_padded(indices.axes[axis])) site.mask(1, axis, 0);
  }
}

Facts gather_rule(const Site& site) {
  Axes axes = site.data(0).axes;
  const auto axis = axes.begin() + normalise_axis(site.node.integer("axis", 0), std::ssize(axes));
  if (site.input(1).offsets.size() > 1) require_unpadded({&*axis, 1});
  require_same_elements(site, *axis);
  mask_indices(site);
  axes.insert(axes.erase(axis), site.input(1).axes.begin(), site.input(1).axes.end());
  return {{axes}};
}

Facts gather_elements_rule(const Site& site) {
  const Fact &source = site.data(0), &indices = site.data(1);
  const size_t gathered = axis_in(source, site.node.integer("axis", 0));
  for (size_t axis = 0; axis < source.axes.size(); ++axis) {
    if (axis == gathered || source.axes[axis] != indices.axes[axis])
      require_unpadded({&source.axes[axis], 1});
    if (axis != gathered && source.axes[axis] != indices.axes[axis])
      require_unpadded({&indices.axes[axis], 1});
  }
  mask_indices(site);
  return {{indices.axes}};
}

Facts gather_nd_rule(const Site& site) {
  const Axes& source = site.data(0).axes;
  Axes axes = site.data(1).axes;
  const Size columns = product_of(axes.back());
  if (site.node.integer("batch_dims", 0) != 0 || !columns.is_number())
    fail_input("its indices may point into the padding");
  for (int64_t column = 0; column < columns.factor; ++column)
    require_same_elements(site, source[column], column);
  mask_indices(site);
  axes.pop_back();
  axes.insert(axes.end(), source.begin() + columns.factor, source.end());
  return {{axes}};
}

}  // namespace

Rule* find_tensor_rule(const Node& node) {
  static const std::map<std::string_view, Rule*> rules{
      {"Concat", concat_rule},      {"ConstantOfShape", fill_rule}, {"Expand", expand_rule},
      {"Flatten", flatten_rule},    {"Gather", gather_rule},        {"GatherElements", gather_elements_rule},
      {"GatherND", gather_nd_rule}, {"Range", range_rule},          {"Reshape", reshape_rule},
      {"Shape", shape_rule},        {"Slice", slice_rule},          {"Split", split_rule},
      {"Squeeze", squeeze_rule},    {"Transpose", transpose_rule},  {"Unsqueeze", unsqueeze_rule},
  };
  if (const auto found = rules.find(node.op); found != rules.end()) return found->second;
  return find_arithmetic_rule(node);
}

}  // namespace octavo::compiler::padding
