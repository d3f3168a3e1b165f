#include "autodiff/rule.h"
#include "ops/kernel.h"

namespace octavo::autodiff {
namespace {

// Equal maxima share the gradient.
Names reduction_gradient(const Backward& backward, Writer& writer) {
  const auto [axes, largest] = ops::Reduction::of(backward.node);
  const std::string& x = backward.node.inputs[0];
  const Expr dy(backward.gradients[0]);
  if (!largest) return {writer.compute(dy, writer.shape(x))};
  const std::string winners = writer.compute(equal(Expr(x), Expr(backward.node.outputs[0])));
  return {writer.compute(Expr(winners) * dy / Expr(writer.sum(winners, axes)))};
}

using Reducer = Expr (*)(const std::string& x, const Shape& axes, Writer& writer);

Expr sum_of(const std::string& x, const Shape& axes, Writer& writer) { return Expr(writer.sum(x, axes)); }
Expr mean_of(const std::string& x, const Shape& axes, Writer& writer) { return writer.mean(x, axes); }
Expr max_of(const std::string& x, const Shape& axes, Writer& writer) { return Expr(writer.largest(x, axes)); }
Expr min_of(const std::string& x, const Shape& axes, Writer& writer) {
  return -max_of(writer.compute(-Expr(x)), axes, writer);
}
Expr l1_of(const std::string& x, const Shape& axes, Writer& writer) {
  return sum_of(writer.compute(abs(Expr(x))), axes, writer);
}
Expr squares_of(const std::string& x, const Shape& axes, Writer& writer) {
  return sum_of(writer.compute(Expr(x) * Expr(x)), axes, writer);
}
// The root has no derivative at 0, where the norm's is taken as 0.
Expr l2_of(const std::string& x, const Shape& axes, Writer& writer) {
  return sqrt(max(squares_of(x, axes, writer), 1e-36));
}

template <Reducer kReducer>
std::string expand_reduction(const Node& node, Writer& writer) {
  const int64_t rank = writer.rank(node.inputs[0]);
  if (node.has_input(1) && !writer.value(node.inputs[1])) return "";
  Shape axes = node.has_input(1) ? to_integers(*writer.value(node.inputs[1])) : node.integers("axes");
  if (axes.empty() && !node.integer("noop_with_empty_axes", 0)) axes = ops::all_axes(rank);
  if (node.op.starts_with("Global")) axes.erase(axes.begin(), axes.begin() + 2);
  return writer.compute(kReducer(node.inputs[0], ops::normalise_axes(axes, rank), writer));
}

}  // namespace

std::vector<Rule> reduction_rules() {
  return {{ops::Reduction::kOp, nullptr, reduction_gradient},
          {"ReduceSum", expand_reduction<sum_of>},
          {"ReduceMean", expand_reduction<mean_of>},
          {"ReduceMax", expand_reduction<max_of>},
          {"ReduceMin", expand_reduction<min_of>},
          {"ReduceL1", expand_reduction<l1_of>},
          {"ReduceL2", expand_reduction<l2_of>},
          {"ReduceSumSquare", expand_reduction<squares_of>},
          {"GlobalAveragePool", expand_reduction<mean_of>},
          {"GlobalMaxPool", expand_reduction<max_of>}};
}

}  // namespace octavo::autodiff
