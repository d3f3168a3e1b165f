// What the operators of a convolutional network make of padded pictures.

#include <algorithm>

#include "base/error.h"
#include "compiler/padding/facts.h"
#include "ops/window.h"

namespace octavo::compiler::padding {

// A window that is padded by its own reach gives the input's size over its stride, rounded up. Those at the
// far edge read our padding where they should read theirs: zeros, or for a maximum, nothing new.
std::vector<Fact> window_rule(const Site& site) {
  const Node& node = site.node;
  const bool is_pool = node.op == "MaxPool";
  Fact result{site.data(0).axes};
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (node.has_input(i) && site.data(i).has_padding()) fail_input("its weights are padded");
  }
  if (is_padded(result.axes[1])) fail_input("its channels are padded");
  const Shape& input = site.proof.types.at(node.inputs[0]).shape;
  const Shape kernel = is_pool ? node.integers("kernel_shape") : site.proof.types.at(node.inputs[1]).shape;
  const auto windows =
      ops::windows_of(node, std::span(input).subspan(2), std::span(kernel).last(input.size() - 2));
  for (size_t axis = 1; axis < input.size(); ++axis) {
    Extent& extent = result.axes[axis];
    if (!is_padded(extent)) {
      extent = extent_of({site.result().shape[axis]});
      continue;
    }
    const ops::Window& window = windows[axis - 2];
    const Size size = product_of(extent);
    if (!size.is_symbol() || node.text("auto_pad", "NOTSET") != "NOTSET" ||
        node.integer("ceil_mode", 0) != 0 ||
        window.pad_begin + window.pad_end != window.dilation * (window.kernel - 1) ||
        (is_pool && window.dilation != 1))
      fail_input("its windows are not padded by their own reach");
    if (window.pad_end > 0) site.mask(0, axis, is_pool ? std::nullopt : std::optional(0.0f));
    extent = extent_of(site.strided(size.symbols[0], window.stride));
    result.follows_cells |= !is_padded(extent);
  }
  return {result};
}

// A detector makes a mask of ones as large as the picture, and shrinks it to the size of its features.
std::vector<Fact> resize_rule(const Site& site) {
  const Node& node = site.node;
  if (!site.input(0).is_uniform || !node.has_input(3) || node.text("mode", "nearest") != "nearest" ||
      node.has("axes") || node.has("keep_aspect_ratio_policy") ||
      node.text("coordinate_transformation_mode", "") == "tf_crop_and_resize")
    fail_input("it works along a padded axis");
  site.constant(3);
  return {fixed_fact(site.result().shape)};
}

}  // namespace octavo::compiler::padding
