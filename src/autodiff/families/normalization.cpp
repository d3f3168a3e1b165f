#include <limits>

#include "autodiff/rule.h"
#include "ops/kernel.h"

namespace octavo::autodiff {
namespace {

float epsilon_of(const Node& node) { return node.real("epsilon", 1e-5f); }

Shape axes_from(int64_t first, int64_t rank) {
  const Shape all = ops::all_axes(rank);
  return {all.begin() + normalise_axis(first, rank), all.end()};
}

Expr standardised(const std::string& tensor, const Shape& axes, bool centred, float epsilon, Writer& writer) {
  const Expr x = centred ? Expr(tensor) - Expr(writer.compute(writer.mean(tensor, axes))) : Expr(tensor);
  return x * Expr(writer.compute(1 / sqrt(writer.mean(writer.compute(x * x), axes) + epsilon)));
}

std::string expand_layer_norm(const Node& node, Writer& writer) {
  const Shape axes = axes_from(node.integer("axis", -1), writer.rank(node.inputs[0]));
  const Expr y =
      standardised(node.inputs[0], axes, node.op == "LayerNormalization", epsilon_of(node), writer) *
      Expr(node.inputs[1]);
  return writer.compute(node.has_input(2) ? y + Expr(node.inputs[2]) : y);
}

// InstanceNormalization is the case of one group a channel. The parameters are by channel, or else by group.
std::string expand_group_norm(const Node& node, Writer& writer) {
  const Shape& shape = writer.shape(node.inputs[0]);
  const int64_t groups = node.integer("num_groups", shape[1]);
  const std::string x = writer.reshape(
      node.inputs[0], {shape[0], groups, shape[1] / groups, element_count(std::span(shape).subspan(2))});
  const auto parameter = [&](size_t i) {
    return Expr(writer.reshape(node.inputs[i], {groups, writer.shape(node.inputs[i])[0] / groups, 1}));
  };
  const Expr y = standardised(x, {2, 3}, true, epsilon_of(node), writer), gain = parameter(1);
  return writer.compute(y * gain + parameter(2));
}

// With its stored statistics, as in inference.
std::string expand_batch_norm(const Node& node, Writer& writer) {
  Shape by_channel(writer.rank(node.inputs[0]) - 1, 1);
  by_channel[0] = writer.shape(node.inputs[0])[1];
  std::vector<Expr> p{Expr(node.inputs[0])};
  for (size_t i = 1; i < node.inputs.size(); ++i) p.emplace_back(writer.reshape(node.inputs[i], by_channel));
  return writer.compute((p[0] - p[3]) * Expr(writer.compute(p[1] / sqrt(p[4] + epsilon_of(node)))) + p[2]);
}

std::string expand_softmax(const Node& node, Writer& writer) {
  const Shape axes{normalise_axis(node.integer("axis", -1), writer.rank(node.inputs[0]))};
  // A row that is all masked gets zeros. Attention's guard would hide a NaN from the result, but not from the
  // gradient. Neither bound touches another row, whose total is at least 1.
  const Expr largest = max(std::numeric_limits<float>::lowest(), Expr(writer.largest(node.inputs[0], axes)));
  const Expr shifted = Expr(node.inputs[0]) - detach(largest);
  const std::string powers = writer.compute(exp(shifted));
  const Expr total = max(0.5, Expr(writer.sum(powers, axes)));
  return writer.compute(node.op == "Softmax" ? Expr(powers) / total
                                             : shifted - Expr(writer.compute(log(total))));
}

}  // namespace

std::vector<Rule> normalization_rules() {
  return {{"LayerNormalization", expand_layer_norm},
          {"RMSNormalization", expand_layer_norm},
          {"GroupNormalization", expand_group_norm},
          {"InstanceNormalization", expand_group_norm},
          {"BatchNormalization", expand_batch_norm},
          {"Softmax", expand_softmax},
          {"LogSoftmax", expand_softmax}};
}

}  // namespace octavo::autodiff
