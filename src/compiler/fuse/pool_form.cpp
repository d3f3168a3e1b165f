#include "compiler/fuse/pool_form.h"

#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

using namespace ir;

// Whether a ReduceMean or ReduceMax takes all the spatial axes and no other, as a global pool does.
bool reduces_space(const Node& node, const GraphFacts& facts) {
  const int64_t rank = facts.rank(node.inputs[0]);
  std::vector<int64_t> axes = node.integers("axes");
  if (const Tensor* given = node.has_input(1) ? facts.constant(node.inputs[1]) : nullptr)
    axes = to_integers(*given);
  return rank == 4 && axes.size() == 2 &&
         normalise_axis(axes[0], rank) + normalise_axis(axes[1], rank) == 2 + 3;
}

}  // namespace

std::optional<PoolLayer> pool_form(const Node& node, const GraphFacts& facts) {
  const bool reduces = node.op == "ReduceMean" || node.op == "ReduceMax";
  const bool windowed = node.op == "MaxPool" || node.op == "AveragePool";
  if (!reduces && !windowed && node.op != "GlobalMaxPool" && node.op != "GlobalAveragePool")
    return std::nullopt;
  const Shape& input = facts.shape(node.inputs[0]);
  if (input.size() < 3 || input.size() > 4 || node.has_output(1) || (reduces && !reduces_space(node, facts)))
    return std::nullopt;

  const auto space = std::span(input).subspan(2);
  std::vector<Window> windows;
  if (windowed) {
    windows = ops::windows_of(node, space, node.integers("kernel_shape"));
  } else {
    for (const int64_t extent : space) windows.push_back({.input = extent, .kernel = extent});
  }
  PoolLayer pool{
      .batch = input[0], .height = windows.size() == 2 ? windows[0] : Window{}, .width = windows.back()};
  if (node.op.find("Max") == std::string::npos) {
    pool.kind =
        node.integer("count_include_pad", 0) ? PoolLayer::Kind::AverageWithPadding : PoolLayer::Kind::Average;
  }
  return pool;
}

}  // namespace octavo::compiler
