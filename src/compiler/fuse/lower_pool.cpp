#include "compiler/fuse/lowering.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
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

// A max pool of the bytes themselves.
void emit_byte_pool(const Node& node, PoolLayer pool, ProgramBuilder& builder, Layer layer) {
  pool.input = builder.with_channels(node.inputs[0], 1);
  Value output = builder.channel_layout(node.outputs[0], 1);
  output.quantization = builder[pool.input].quantization;
  output.lowest = builder[pool.input].lowest;
  const size_t channels = output.channels();
  pool.epilogue = {.multiplier = std::vector(channels, 1.0f),
                   .bias = std::vector(channels, 0.0f),
                   .outputs = {{builder.define(std::move(output))}}};
  layer.work = std::move(pool);
  builder.add(std::move(layer));
}

}  // namespace

std::optional<Group> lower_pool(const Node& node, const NodeSet& claimed, ProgramBuilder& builder) {
  const GraphFacts& facts = builder.facts();
  const auto pool = pool_form(node, facts);
  if (!pool) return std::nullopt;
  if (pool->kind == PoolLayer::Kind::Max && is_8_bit(facts.type(node.inputs[0]))) {
    return Group{{&node}, &node, [&node, pool](ProgramBuilder& into, Layer layer) {
                   emit_byte_pool(node, *pool, into, std::move(layer));
                 }};
  }
  if (!facts.is_real(node.inputs[0]) || !facts.is_real(node.outputs[0])) return std::nullopt;
  const EpilogueMatch chain = match_epilogue(facts, claimed, node.outputs[0], 1);
  return group_with_epilogue(
      node, chain, [&node, work = *pool, chain](ProgramBuilder& into, Layer layer) mutable {
        const Operand input = into.operand(node.inputs[0], 1);
        work.input = input.value;
        work.epilogue = build_epilogue(into, chain, accumulator_of(into[input.value], input.scale, 1));
        layer.work = std::move(work);
        into.add(std::move(layer));
      });
}

}  // namespace octavo::compiler
