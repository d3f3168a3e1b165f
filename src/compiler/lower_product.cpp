#include "compiler/lowering.h"
#include "compiler/product_form.h"
#include "runtime/border.h"

namespace octavo::compiler {
namespace {

using namespace runtime;

void emit_product(const Node& node, const ProductForm& form, const Chain& chain, ProgramBuilder& builder,
                  Layer layer) {
  const GraphFacts& facts = builder.facts();
  const ConvGeometry& geometry = form.geometry;
  Affine meaning(geometry.output_channels, form.gain);
  meaning.offset = form.bias;

  ConvLayer conv{.geometry = geometry};
  const auto weights = int8_weights(node, form, facts);
  if (const auto* int8 = std::get_if<Int8Weights>(&weights)) {
    const Operand input = builder.operand(node.inputs[0], form.axis);
    conv.input = input.value;
    conv.weights = view_weights(int8->tensor, form.order, geometry);
    for (size_t c = 0; c < int8->scales.size(); ++c)
      meaning.scale[c] *= double{input.scale} * int8->scales[c];
  } else {
    conv.input = builder.with_channels(node.inputs[0], form.axis);
    conv.weights = view_weights(*facts.constant(node.inputs[1]), form.order, geometry);
    layer.float_reason = std::get<std::string>(weights);
  }
  conv.epilogue = build_epilogue(builder, chain, {std::move(meaning)});
  const auto zero_point = static_cast<float>(builder[conv.input].quantization.zero_point);
  correct_for_stored_zero(conv, std::vector(geometry.input_channels, zero_point));

  layer.macs = geometry.macs();
  layer.work = std::move(conv);
  builder.add(std::move(layer));
}

}  // namespace

std::optional<Group> lower_product(const Node& node, const NodeSet& claimed, ProgramBuilder& builder) {
  const auto form = product_form(node, builder.facts());
  if (!form) return std::nullopt;
  const Chain chain = follow_chain(builder.facts(), claimed, node.outputs[0], form->axis);
  return group_with_chain(node, chain, [&node, form, chain](ProgramBuilder& into, Layer layer) {
    emit_product(node, *form, chain, into, std::move(layer));
  });
}

}  // namespace octavo::compiler
