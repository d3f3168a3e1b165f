#include "compiler/fuse/inliner.h"

#include <algorithm>

#include "base/error.h"
#include "ir/region_form.h"
#include "ops/meaning.h"
#include "ops/registry.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

using expr::Expr;
using expr::Index;

class InliningReader final : public ops::Reader {
 public:
  InliningReader(Inliner& inliner, const Node& node, ops::InputTypes inputs, size_t output,
                 const ops::TensorType& result, Expr wanted)
      : Reader(node, inputs, output, result, std::move(wanted)), inliner_(inliner) {}

 private:
  Expr element(size_t input, const Index& at, const Expr& wanted) override {
    return inliner_.element(node.inputs[input], at, wanted);
  }

  Inliner& inliner_;
};

}  // namespace

Expr Inliner::element(const std::string& tensor, const Index& at, const Expr& wanted) {
  // The taps of a cubic filter, four times over.
  constexpr size_t kMostUses = 64;
  const GraphFacts& facts = builder_.facts();
  const Node* node = facts.producer(tensor);
  if (wanted.is(0) || !overused_.empty()) return converted(0, expr::type_for(facts.type(tensor)));
  if (!node || !policy_(*node)) return loaded(tensor, at, wanted);

  std::vector<Use>& uses = uses_[tensor];
  const auto known =
      std::ranges::find_if(uses, [&](const Use& use) { return use.at == at && use.wanted == wanted; });
  if (known != uses.end()) return known->element;
  if (uses.size() == kMostUses && builder_.is_deferred(tensor)) overused_ = tensor;

  std::vector<const ops::TensorType*> inputs;
  inputs.reserve(node->inputs.size());
  for (const std::string& input : node->inputs)
    inputs.push_back(input.empty() ? nullptr : &facts.types().at(input));
  const size_t output = std::ranges::find(node->outputs, tensor) - node->outputs.begin();
  const Expr element =
      InliningReader(*this, *node, inputs, output, facts.types().at(tensor), wanted).meaning(at);
  uses.push_back({at, wanted, element});
  return element;
}

Expr Inliner::loaded(const std::string& tensor, const Index& at, const Expr& wanted) {
  if (const Tensor* constant = builder_.facts().graph().constant(tensor)) {
    const Expr position = flatten(at, constant->shape());
    if (position.is_constant() && position->range.is_within(0, constant->size() - 1))
      return ops::constant_element(*constant, position->integer);
  }
  const ValueId id = builder_.itself(tensor);
  return load(ir::memory_of(builder_.program(), id), ir::offset_of(builder_[id], at), wanted);
}

std::span<const Inliner::Use> Inliner::uses_of(const std::string& tensor) const {
  const auto found = uses_.find(tensor);
  return found == uses_.end() ? std::span<const Use>() : found->second;
}

bool can_inline(const Node& node, const GraphFacts& facts) {
  const auto is_empty = [&](const std::string& tensor) {
    return !tensor.empty() && element_count(facts.shape(tensor)) == 0;
  };
  // A list of axes or a shape may be empty, and so may a part that is joined.
  const auto is_missed = [&](const std::string& tensor) {
    return is_empty(tensor) && (tensor == node.inputs[0] || !facts.is_constant(tensor));
  };
  return ops::has_meaning(ops::operator_of(node)) && std::ranges::none_of(node.outputs, is_empty) &&
         (node.op == "Concat" || std::ranges::none_of(node.inputs, is_missed));
}

bool is_free(const Node& node) {
  const ops::Operator& op = ops::operator_of(node);
  const bool moves = op.role == ops::Role::Movement || op.role == ops::Role::View;
  return node.op == kDequantize || node.op == "Pad" ||
         (moves && op.accepts == ops::Accepts::Any && ops::only_moves_data(node));
}

}  // namespace octavo::compiler
