// What the operators that compute make of padded tensors.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "compiler/padding/axes.h"
#include "ops/registry.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::compiler::padding {
namespace {

// For an Add or a Mul that works out an offset.
std::optional<Offset> combined_offset(const Site& site) {
  for (const size_t own : {0, 1}) {
    const Fact &fact = site.input(own), &other = site.input(1 - own);
    if (fact.offsets.size() != 1) continue;
    Offset offset = fact.offsets[0];
    if (site.node.op == "Mul" && other.sizes.size() == 1) {
      for (Coordinate& coordinate : offset) coordinate.stride = coordinate.stride * other.sizes[0];
      return offset;
    }
    if (site.node.op != "Add") continue;
    if (other.offsets.size() == 1) {
      offset.insert(offset.end(), other.offsets[0].begin(), other.offsets[0].end());
      return offset;
    }
    const Tensor* term = site.index.graph().constant(site.node.inputs[1 - own]);
    if (term && term->size() == 1 && to_integers(*term)[0] == 0) return offset;
  }
  return std::nullopt;
}

Facts elementwise_rule(const Site& site) {
  Fact result;
  if (site.node.op == "Add" || site.node.op == "Mul") {
    if (auto offset = combined_offset(site)) result.offsets = {std::move(*offset)};
  }
  for (size_t i = 0; i < site.node.inputs.size(); ++i) {
    if (site.node.has_input(i))
      result.axes = broadcast_axes(result.axes, (result.offsets.empty() ? site.data(i) : site.input(i)).axes);
  }
  return {result};
}

Facts cast_rule(const Site& site) {
  if (site.result().type == DType::Int64) return rearranged(site, site.input(0).axes);
  return {{.axes = site.data(0).axes, .is_uniform = site.input(0).is_uniform}};
}

Facts quantization_rule(const Site& site) {
  const Fact& source = site.data(0);
  require_fixed_parameters(site);
  if (element_count(site.proof.types.at(site.node.inputs[1]).shape) > 1)
    require_unpadded({&source.axes[axis_in(source, site.node.integer("axis", 1))], 1});
  return {{source.axes}};
}

Facts norm_rule(const Site& site) {
  const Fact& source = site.data(0);
  require_unpadded(std::span(source.axes).subspan(axis_in(source, site.node.integer("axis", -1))));
  require_fixed_parameters(site);
  return {{source.axes}};
}

// These look only backwards along an axis, and the padding comes last.
Facts cumulative_rule(const Site& site) {
  const Fact& source = site.data(0);
  const Extent& axis = source.axes[axis_in(source, to_integers(site.constant(1))[0])];
  if (site.node.integer("reverse", 0) != 0 || axis.size() > 1) require_unpadded({&axis, 1});
  return {{source.axes}};
}

Facts triangle_rule(const Site& site) {
  const Axes& axes = site.data(0).axes;
  require_fixed_parameters(site);
  for (const Extent& axis : std::span(axes).last(2)) {
    if (axis.size() > 1) require_unpadded({&axis, 1});
  }
  return {{axes}};
}

Facts softmax_rule(const Site& site) {
  const Fact& source = site.data(0);
  const size_t axis = axis_in(source, site.node.integer("axis", -1));
  if (is_padded(source.axes[axis])) site.mask(0, axis, -INFINITY);
  return {{source.axes}};
}

void mask_reduced_axis(const Site& site, size_t axis) {
  const std::string& op = site.node.op;
  const bool is_sum = op == "ReduceSum" || op == "ReduceL1" || op == "ReduceL2" || op == "ReduceSumSquare";
  // A result that is known beforehand could be taken for a size. And 8-bit elements are summed exactly, which
  // they would not be behind a mask.
  if (site.result().value || site.index.producer(site.node.inputs[0], "DequantizeLinear") ||
      (!is_sum && !is_float(site.result().type)))
    fail_input("it works along a padded axis");
  site.mask(0, axis, op == "ReduceMax" ? -INFINITY : op == "ReduceMin" ? INFINITY : 0);
}

Facts reduction_rule(const Site& site) {
  Axes axes = site.data(0).axes;
  Shape reduced = sorted_axes(
      site.node.has_input(1) ? to_integers(site.constant(1)) : site.node.integers("axes"), std::ssize(axes));
  if (reduced.empty() && site.node.integer("noop_with_empty_axes", 0) == 0) {
    reduced.resize(axes.size());
    std::iota(reduced.begin(), reduced.end(), 0);
  }
  for (const int64_t axis : reduced) {
    if (is_padded(axes[axis])) mask_reduced_axis(site, axis);
    axes[axis].clear();
  }
  return {{site.node.integer("keepdims", 1) != 0 ? axes : without(axes, reduced)}};
}

// Whether input 0 is a Softmax along its last axis, and so holds zeros in the padding there. A Where may
// replace its NaNs on the way.
bool weighs_padding_as_zero(const Site& site) {
  const Extent& keys = site.input(0).axes.back();
  for (const Node* node = site.index.producer(site.node.inputs[0]); node;) {
    const Fact& result = site.fact(node->outputs[0]);
    if (result.axes.empty() || result.axes.back() != keys) return false;
    if (node->op == "Softmax") return axis_in(result, node->integer("axis", -1)) + 1 == result.axes.size();
    const bool is_guard = node->op == "Where" && site.index.producer(node->inputs[0], "IsNaN");
    if (!is_guard && node->op != "Cast" && ops::operator_of(*node).role != ops::Role::View) return false;
    node = site.index.producer(node->inputs[is_guard ? 2 : 0]);
  }
  return false;
}

Facts product_rule(const Site& site) {
  const Axes &a = site.data(0).axes, &b = site.data(1).axes;
  if (a.size() < 2 || b.size() < 2 || a.back() != b.end()[-2])
    fail_input("its inputs are padded differently");
  if (is_padded(a.back())) {
    if (!weighs_padding_as_zero(site)) fail_input("it works along a padded axis");
    site.proof.attention_products.push_back(site.node.name);
  }
  Axes axes = broadcast_axes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  axes.insert(axes.end(), {a.end()[-2], b.back()});
  return {{axes}};
}

Facts gemm_rule(const Site& site) {
  const Axes& a = site.data(0).axes;
  require_unpadded(std::span(a).subspan(site.node.integer("transA", 0) != 0 ? 0 : 1));
  require_unpadded(site.data(1).axes);
  const Axes axes{a[0], extent_of({site.result().shape[1]})};
  return {{site.node.has_input(2) ? broadcast_axes(axes, site.data(2).axes) : axes}};
}

}  // namespace

Rule* find_arithmetic_rule(const Node& node) {
  static const std::map<std::string_view, Rule*> rules{
      {"Cast", cast_rule},
      {"Conv", window_rule},
      {"CumSum", cumulative_rule},
      {"DequantizeLinear", quantization_rule},
      {"Gemm", gemm_rule},
      {"Identity", cast_rule},
      {"LayerNormalization", norm_rule},
      {"LogSoftmax", softmax_rule},
      {"MatMul", product_rule},
      {"MaxPool", window_rule},
      {"QuantizeLinear", quantization_rule},
      {"RMSNormalization", norm_rule},
      {"ReduceL1", reduction_rule},
      {"ReduceL2", reduction_rule},
      {"ReduceMax", reduction_rule},
      {"ReduceMean", reduction_rule},
      {"ReduceMin", reduction_rule},
      {"ReduceSum", reduction_rule},
      {"ReduceSumSquare", reduction_rule},
      {"Resize", resize_rule},
      {"Softmax", softmax_rule},
      {"Trilu", triangle_rule},
  };
  if (const auto found = rules.find(node.op); found != rules.end()) return found->second;
  return ops::operator_of(node).scalar ? elementwise_rule : nullptr;
}

}  // namespace octavo::compiler::padding
