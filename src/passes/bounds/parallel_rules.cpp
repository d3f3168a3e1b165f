// The operators that never mix padding with other elements, and so run on padded tensors as they are.

#include <algorithm>

#include "base/error.h"
#include "ops/kernel.h"
#include "passes/bounds/rules.h"

namespace octavo::passes::bounds {
namespace {

Shape axes_from(int64_t first, const Call& call) {
  Shape axes = ops::all_axes(call.inputs[0]->rank());
  std::erase_if(axes, [&](int64_t axis) { return axis < first; });
  return axes;
}

int64_t named_axis(const Call& call, int64_t fallback) {
  return normalise_axis(call.node.integer("axis", fallback), call.inputs[0]->rank());
}

template <int kDefault>
Refs translate_along_axis(const Call& call) {
  return apply_along(call, {named_axis(call, kDefault)});
}

Refs translate_by_sample(const Call& call) {
  if (call.node.has_output(1)) fail_input("its second result depends on the size of the batch");
  return apply_along(call, axes_from(1, call));
}

Refs translate_norm(const Call& call) { return apply_along(call, axes_from(named_axis(call, -1), call)); }

Refs translate_encoding(const Call& call) {
  return apply_along(call, product_of(call.inputs[1]->shape).is(1) ? Shape() : Shape{named_axis(call, 1)});
}

Refs translate_matrix_product(const Call& call) {
  const Ref bias = call.optional(2);
  if (call.node.integer("transA", 0) != 0 || call.inputs[1]->rank() != 2 ||
      (bias && bias->rank() == 2 && !bias->shape[0].is(1)))
    fail_input("it does not treat each row alone");
  return apply_along(call, {call.inputs[0]->rank() - 1});
}

Refs translate_cum_sum(const Call& call) {
  return apply_along(call, {normalise_axis(known_integers(*call.inputs[1]).at(0), call.inputs[0]->rank())});
}

Refs translate_transpose(const Call& call) {
  const Index& from = call.inputs[0]->shape;
  Index shape(from.rbegin(), from.rend());
  const Shape order = call.node.integers("perm");
  for (size_t axis = 0; axis < order.size(); ++axis) shape.at(axis) = from.at(order[axis]);
  return call.padded.apply(call.node, call.inputs, [&](const Shape&) { return shape; });
}

}  // namespace

bool are_static_along(const Symbolic& tensor, const Shape& axes) {
  return std::ranges::all_of(axes, [&](int64_t axis) { return tensor.shape.at(axis).is_constant(); });
}

Refs apply_along(const Call& call, const Shape& axes) {
  const Symbolic& x = *call.inputs[0];
  const auto is_fixed = [](const Ref& input) { return !input || is_static(input->shape); };
  if (!are_static_along(x, axes) || !std::ranges::all_of(std::span(call.inputs).subspan(1), is_fixed))
    fail_input("it works along an axis whose extent depends on the data");
  return call.padded.apply(call.node, call.inputs, [&](const Shape& capacity) {
    const bool drops_axes = std::ssize(capacity) < x.rank();
    Index shape;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) {
        shape.push_back(x.shape[axis]);
      } else if (!drops_axes) {
        shape.emplace_back(capacity[axis]);
      }
    }
    return shape;
  });
}

Refs translate_elementwise(const Call& call) {
  Index shape;
  for (const Ref& input : call.inputs) {
    if (input) shape = broadcast_extents(shape, input->shape);
  }
  return call.padded.apply(call.node, call.inputs, [&](const Shape&) { return shape; });
}

Rules parallel_rules() {
  return {{"ArgMax", translate_along_axis<0>},
          {"ArgMin", translate_along_axis<0>},
          {"AveragePool", translate_by_sample},
          {"BatchNormalization", translate_by_sample},
          {"Cast", translate_elementwise},
          {"Conv", translate_by_sample},
          {"ConvTranspose", translate_by_sample},
          {"CumSum", translate_cum_sum},
          {"DepthToSpace", translate_by_sample},
          {"DequantizeLinear", translate_encoding},
          {"Gemm", translate_matrix_product},
          {"GlobalAveragePool", translate_by_sample},
          {"GlobalMaxPool", translate_by_sample},
          {"GroupNormalization", translate_by_sample},
          {"InstanceNormalization", translate_by_sample},
          {"LayerNormalization", translate_norm},
          {"LogSoftmax", translate_along_axis<-1>},
          {"MatMul", translate_matrix_product},
          {"MaxPool", translate_by_sample},
          {"QuantizeLinear", translate_encoding},
          {"RMSNormalization", translate_norm},
          {"Softmax", translate_along_axis<-1>},
          {"SpaceToDepth", translate_by_sample},
          {"Split", translate_along_axis<0>},
          {"Transpose", translate_transpose}};
}

}  // namespace octavo::passes::bounds
