#include <algorithm>

#include "compiler/fuse/attention_form.h"
#include "compiler/fuse/inliner.h"
#include "compiler/fuse/lowering.h"
#include "expr/tiles.h"
#include "ir/region_form.h"
#include "ops/registry.h"
#include "ops/weight_memo.h"

namespace octavo::compiler {
namespace {

using namespace ir;

struct FoundOperand {
  ValueId value = kNoValue;
  AttentionLayer::Operand offsets;
  float scale = 1;
};

// The axes that an operand's element is written in.
enum OperandAxis { kSequence, kToken, kHead, kWithinHead };

// A head's vectors in one operand.
struct Vectors {
  int64_t tokens, size;
  /// Whether they are the columns of its matrices.
  bool transposed = false;
};

expr::Index operand_index(const Shape& shape, const AttentionLayer& layer, Vectors vectors) {
  expr::Index at =
      unflatten(expr::axis(kSequence, layer.sequences) * layer.heads + expr::axis(kHead, layer.heads),
                std::span(shape).first(shape.size() - 2));
  at.insert(at.end(), {expr::axis(kToken, vectors.tokens), expr::axis(kWithinHead, vectors.size)});
  if (vectors.transposed) std::swap(at.back(), at.end()[-2]);
  return at;
}

// The element must be a multiple of a load, with each head's vector contiguous, and the heads evenly spaced.
std::optional<FoundOperand> as_operand(expr::Expr element, const AttentionLayer& layer, Vectors vectors) {
  float scale = 1;
  while (element->op == expr::Opcode::Mul || element->op == expr::Opcode::Div) {
    const size_t factor = element[1].is_constant() ? 1 : 0;
    scale *= element->op == expr::Opcode::Mul ? element[factor]->number : 1 / element[factor]->number;
    element = expr::Expr(element[1 - factor]);
  }
  if (element->op != expr::Opcode::Load || !element[1].is(1)) return std::nullopt;
  const auto head_stride = exact_stride_along(element[0], kHead);
  if (!head_stride || (vectors.size > 1 && exact_stride_along(element[0], kWithinHead) != 1))
    return std::nullopt;
  const expr::Expr start = expr::Rewriter::substituting({{kHead, 0}, {kWithinHead, 0}})(element[0]);
  const Shape table{layer.sequences, vectors.tokens};
  // Every layer of a model asks for the same few.
  const auto tokens = ops::remembered("tokens", hash_bytes(std::as_bytes(std::span(table)), start->hash), {},
                                      [&] { return tabulate(start, table); });
  return FoundOperand{static_cast<ValueId>(element->memory.id), {*tokens, *head_stride}, scale};
}

// Reads through moves and scalings, back to where the elements were computed.
FoundOperand find_operand(ProgramBuilder& builder, const std::string& tensor, const AttentionLayer& layer,
                          Vectors vectors) {
  const GraphFacts& facts = builder.facts();
  const auto is_at_hand = [&](const std::string& input) {
    return builder.holds(input) || builder.is_deferred(input);
  };
  const auto is_parameter = [&](const std::string& input) {
    return input.empty() || facts.graph().constant(input);
  };
  const auto only_reorders = [&](const Node& node) {
    if (const auto scaling = match_scaling(node, facts)) return is_at_hand(scaling->input);
    if (!is_free(node) || !ops::only_moves_data(node) || node.op == "Concat" || !is_at_hand(node.inputs[0]))
      return false;
    return can_inline(node, facts) && std::ranges::all_of(std::span(node.inputs).subspan(1), is_parameter);
  };
  const expr::Index at = operand_index(facts.shape(tensor), layer, vectors);
  const expr::Expr element = Inliner(builder, only_reorders).element(tensor, at);
  auto operand = element->has_checks ? std::nullopt : as_operand(element, layer, vectors);
  if (!operand) {
    const ValueId copy = builder.with_channels(tensor, facts.rank(tensor) - (vectors.transposed ? 2 : 1));
    operand =
        as_operand(load(memory_of(builder.program(), copy), offset_of(builder[copy], at)), layer, vectors);
  }
  builder.pin(operand.value().value);
  return std::move(*operand);
}

void emit_attention(const AttentionForm& form, const EpilogueMatch& chain, ProgramBuilder& builder,
                    Layer layer) {
  AttentionLayer work = form.layer;
  FoundOperand query = find_operand(builder, form.query, work, {work.queries, work.head_size}),
               key = find_operand(builder, form.key, work, {work.keys, work.head_size, true}),
               value = find_operand(builder, form.value, work, {work.keys, work.value_size});
  work.inputs = {query.value, key.value, value.value};
  for (const std::string& mask : form.masks) work.inputs.push_back(builder.plain(mask));
  work.query = std::move(query.offsets);
  work.key = std::move(key.offsets);
  work.value = std::move(value.offsets);
  work.scale *= query.scale * key.scale;
  work.epilogue = build_epilogue(builder, chain, {Affine(work.heads * work.value_size, value.scale)});
  layer.macs = work.macs();
  layer.work = std::move(work);
  builder.add(std::move(layer));
}

}  // namespace

std::optional<Group> lower_attention(const Node& node, const NodeSet& claimed, ProgramBuilder& builder) {
  const GraphFacts& facts = builder.facts();
  auto form = attention_form(node, facts, claimed);
  if (!form) return std::nullopt;
  const std::string& result = form->nodes.back()->outputs[0];
  const int64_t axis = facts.rank(result) - 1;
  const Affine same(facts.shape(result).back());
  const EpilogueMatch chain =
      form->quantization
          ? EpilogueMatch{.axis = axis, .affine = same, .outputs = {{result, same, form->quantization}}}
          : match_epilogue(facts, claimed, result, axis);
  return group_with_epilogue(form->nodes, chain, [form, chain](ProgramBuilder& into, Layer layer) {
    emit_attention(*form, chain, into, std::move(layer));
  });
}

}  // namespace octavo::compiler
