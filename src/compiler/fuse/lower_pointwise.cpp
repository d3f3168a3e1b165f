#include <algorithm>

#include "compiler/fuse/inliner.h"
#include "compiler/fuse/lowering.h"
#include "ops/registry.h"

namespace octavo::compiler {
namespace {

// The Sub that fold_padding leaves between a DQ and its convolution, which reads through both.
bool is_centring(const Node& node, const GraphFacts& facts) {
  const Node* reader = node.op == "Sub" ? facts.sole_consumer(node.outputs[0]) : nullptr;
  return reader && reader->op == "Conv" && facts.foldable_dequantize(node.inputs[0]);
}

// Whether a region would end at the tensor too.
bool must_be_stored(const std::string& tensor, const GraphFacts& facts) {
  return facts.is_exposed(tensor) || std::ranges::any_of(facts.consumers(tensor), [&](const Node* reader) {
           if (reader->op == kDequantize) return must_be_stored(reader->outputs[0], facts);
           if (is_centring(*reader, facts)) return true;
           const ops::Operator& op = ops::operator_of(*reader);
           return op.role == ops::Role::Product || reader->op.ends_with("Pool") || !(op.scalar || op.element);
         });
}

// Whether the operand would be stored only for this layer, where one region could do the work of both.
bool awaits_region(const std::string& operand, const Shape& shape, const ProgramBuilder& builder) {
  const GraphFacts& facts = builder.facts();
  return !operand.empty() && builder.is_deferred(operand) && facts.shape(operand) == shape &&
         facts.sole_consumer(operand) && !is_free(*facts.producer(operand));
}

}  // namespace

// Recognises a region that is no more than an epilogue on a tensor in memory. Back ends have tuned code for
// that, and can join it to the convolution that follows.
std::optional<Group> lower_pointwise(const Node& node, const NodeSet& claimed, ProgramBuilder& builder) {
  const GraphFacts& facts = builder.facts();
  if (!node.has_output(0)) return std::nullopt;
  for (const std::string& tensor : std::span(node.inputs).first(std::min<size_t>(node.inputs.size(), 2))) {
    if (tensor.empty() || facts.is_constant(tensor) || !facts.is_real(tensor) ||
        facts.shape(tensor) != facts.shape(node.outputs[0]) || !builder.is_stored(tensor))
      continue;
    // Stay in the layout that the data has. From ONNX's order, go straight to the one that it will need.
    const int64_t own_axis = builder[builder.stored(tensor)].channel_axis;
    const int64_t wanted = own_axis == facts.rank(tensor) - 1 ? facts.wanted_axis(node.outputs[0]) : -1;
    const auto match = match_pointwise(facts, claimed, node, tensor, wanted >= 0 ? wanted : own_axis);
    const auto is_final = [&](const EpilogueMatch::Branch& output) {
      return must_be_stored(output.tensor, facts);
    };
    if (!match || !std::ranges::all_of(match->outputs, is_final) ||
        awaits_region(match->operand, facts.shape(tensor), builder))
      continue;
    return group_with_epilogue(node, *match, [tensor, match](ProgramBuilder& into, ir::Layer layer) {
      const Operand input = into.pointwise_operand(tensor, match->axis);
      const Accumulator accumulator = accumulator_of(into[input.value], input.scale, match->axis);
      layer.work = ir::PointwiseLayer{input.value, build_epilogue(into, *match, accumulator)};
      into.add(std::move(layer));
    });
  }
  return std::nullopt;
}

}  // namespace octavo::compiler
