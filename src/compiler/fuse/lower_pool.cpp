#include "compiler/fuse/lowering.h"
#include "compiler/fuse/pool_form.h"
#include "tensor/dtype.h"

namespace octavo::compiler {
namespace {

using namespace ir;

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
