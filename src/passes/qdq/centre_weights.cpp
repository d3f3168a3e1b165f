// An integer layer takes weights that fit INT8 once their zero point z is taken off. Any 8-bit weights do so
// about the middle m of their type, and x . (w - z) = x . (w - m) + (m - z) x . 1. The last product has one
// output channel.

#include <algorithm>

#include "graph/qdq.h"
#include "passes/match/pattern.h"
#include "passes/patch_writer.h"
#include "passes/portable/rewrites.h"
#include "passes/transformer/projection.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

using namespace match;

bool multiplies_weights(const Node& node) {
  return node.op == "Conv" || node.op == "ConvTranspose" || node.op == "Gemm" || node.op == "MatMul";
}

bool fit_without(const Tensor& weights, const Shape& zero_points, int64_t axis) {
  const int64_t inner = strides_of(weights.shape())[axis];
  const Shape stored = to_integers(weights);
  for (size_t i = 0; i < stored.size(); ++i) {
    const int64_t value = stored[i] - zero_points[i / inner % zero_points.size()];
    if (value < INT8_MIN || value > INT8_MAX) return false;
  }
  return true;
}

}  // namespace

Outcome centre_weights(const Node& node, Sweep& sweep) {
  static const Pattern elements = constant().when(
      [](const Subject& stored) { return is_8_bit(stored.value()->type()) && stored.value()->rank() >= 2; });
  static const Pattern scale = constant(), zero = constant(),
                       weights = op(kDequantize, {elements, scale, optional(zero)}),
                       input = op(kDequantize).when([](const Subject& result) {
                         return tensor_scale_of(*result.node, result.sweep.index.graph()).has_value();
                       }),
                       product = op(multiplies_weights, {input, weights});
  const Match found = product.match(node, sweep);
  if (!found) return found.miss();

  const Tensor& stored = *found[elements].value();
  const bool convolves = node.op.starts_with("Conv");
  const int64_t axis = node.op == "Conv" || node.integer("transB", 0) ? 0 : 1,
                middle = stored.type() == DType::UInt8 ? 128 : 0;
  std::vector<float> shifts = to_floats(*found[scale].value());
  const Shape zero_points = found[zero] ? to_integers(*found[zero].value()) : Shape(shifts.size());
  const bool is_by_channel =
      shifts.size() == 1 || normalise_axis(found[weights].node->integer("axis", 1), stored.rank()) == axis;
  if (std::ranges::count(zero_points, middle) == std::ssize(zero_points) ||
      (!convolves && stored.rank() != 2) || !static_shape(sweep, node.outputs[0], 0) || !is_by_channel ||
      fit_without(stored, zero_points, axis))
    return NoMatch{};
  if (node.integer("group", 1) != 1) return found.decline("the convolution has groups");

  PatchWriter writer(sweep, node);
  writer.patch.removed = {&node};
  const Tensor middles = make_tensor(found[scale].value()->shape(), Shape(shifts.size(), middle));
  Node centred = node, summed = node;
  centred.inputs[1] =
      writer.add(std::string(kDequantize),
                 {found[elements].name, found[scale].name, writer.constant(cast(middles, stored.type()))},
                 {{"axis", axis}});
  Shape one_filter = stored.shape();
  one_filter[axis] = 1;
  const Tensor ones = make_tensor(one_filter, std::vector<int8_t>(element_count(one_filter), 1));
  summed.name = sweep.names.fresh(node.name + "/sum");
  summed.inputs = {node.inputs[0], writer.add(std::string(kDequantize),
                                              {writer.constant(ones), writer.constant(make_scalar(1.0f))})};

  for (size_t c = 0; c < shifts.size(); ++c) shifts[c] *= static_cast<float>(middle - zero_points[c]);
  Shape by_channel(convolves ? stored.rank() - 1 : 1, 1);
  by_channel[0] = std::ssize(shifts);
  const std::string correction =
      writer.add("Mul", {writer.add(std::move(summed)), writer.constant(make_tensor(by_channel, shifts))});
  writer.add("Add", {writer.add(std::move(centred)), correction});
  return writer.finish(node.outputs);
}

}  // namespace octavo::passes
