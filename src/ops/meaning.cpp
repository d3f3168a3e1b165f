#include "ops/meaning.h"

#include "expr/checks.h"
#include "expr/tiles.h"
#include "ops/infer.h"
#include "ops/kernel.h"
#include "ops/registry.h"
#include "tensor/half.h"

namespace octavo::ops {
namespace {

using expr::Memory;

bool is_integer(DType type) { return !is_float(type) && type != DType::Bool; }

// Memory::id is an input's number.
class TensorReader final : public Reader {
 public:
  using Reader::Reader;

 private:
  Expr element(size_t input, const Index& at, const Expr& wanted) override {
    const Expr offset = expr::flatten(at, shape(input));
    if (offset.is_constant() && wanted.is(1)) return constant_element(inputs[input]->value, offset->integer);
    return expr::load({Memory::Kind::Tensor, static_cast<int64_t>(input), inputs[input]->type}, offset,
                      wanted);
  }
};

// Shape arithmetic has thousands of tiny tensors, whose elements fold sooner than a loop is planned.
bool fold_elements(Reader& in, Tensor& result) {
  constexpr int64_t kMostFolded = 8;
  if (result.size() > kMostFolded) return false;
  std::vector<float> floats;
  Shape integers;
  for (int64_t i = 0; i < result.size(); ++i) {
    const Expr element = in.meaning(expr::unflatten(i, result.shape()));
    if (!element.is_constant()) return false;
    floats.push_back(element->number);
    integers.push_back(element->integer);
  }
  const bool as_floats = expr::type_for(result.type()) == expr::Type::Float;
  copy_elements(cast(as_floats ? make_vector(floats) : make_vector(integers), result.type()), result);
  return true;
}

}  // namespace

Expr Reader::checked(const Expr& value, const Expr& is_valid, std::string complaint) const {
  return expr::checked(value, wanted_.is(1) ? is_valid : max(is_valid, negation(wanted_)),
                       std::move(complaint));
}

Expr Reader::scalar_meaning(const Operator& op, const Index& at) {
  std::vector<Expr> operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Expr operand = !inputs[i] ? 0 : element_count(shape(i)) == 1 ? only(i) : broadcast(i, at);
    operands.push_back(inputs[i] && is_integer(inputs[i]->type) ? to_integer(operand) : operand);
  }
  Expr value = checked_only_if(wanted_, op.scalar(node, operands), operands);
  if (result.type == DType::Bool) return value;
  return cast_to(value, value->type == expr::Type::Integer, result.type);
}

Expr Reader::meaning(const Index& at) {
  const Operator& op = operator_of(node);
  return converted(op.scalar ? scalar_meaning(op, at) : op.element(*this, at), expr::type_for(result.type));
}

bool has_meaning(const Operator& op) { return op.scalar || op.element; }

void run_meaning(const Node& node, Inputs inputs, Outputs outputs) {
  const KnownInputs known(inputs);
  std::vector<std::byte*> addresses;
  for (const Tensor& input : inputs)
    addresses.push_back(input ? const_cast<std::byte*>(input.bytes().data()) : nullptr);
  std::vector<expr::Store> stores;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorType result{outputs[i].type(), outputs[i].shape()};
    TensorReader in(node, known.types(), i, result);
    if (outputs.size() == 1 && fold_elements(in, outputs[i])) return;
    const Index at = expr::every_position(result.shape);
    stores.push_back({{Memory::Kind::Tensor, std::ssize(addresses), result.type},
                      expr::flatten(at, result.shape),
                      in.meaning(at)});
    addresses.push_back(outputs[i].bytes().data());
  }
  expr::evaluate(expr::TilePlan(expr::make_region(outputs[0].shape(), std::move(stores)).value()), addresses);
}

Expr constant_element(const Tensor& tensor, int64_t position) {
  Expr element = 0;
  dispatch_any(tensor.type(), [&]<class T>(T) {
    if constexpr (std::is_same_v<T, Half>) {
      element = octavo::to_float(tensor.values<T>()[position]);
    } else {
      element = tensor.values<T>()[position];
    }
  });
  return converted(element, expr::type_for(tensor.type()));
}

Expr cast_to(const Expr& value, bool is_whole, DType type) {
  if (type == DType::Bool) return to_float(negation(equal(value, 0)));
  if (is_float(type)) return stored_as(value, type);
  const expr::Range range = expr::range_of(type);
  const Expr integer = to_integer(value);
  return stored_as(is_whole ? integer : clamp(integer, type == DType::UInt64 ? 0 : range.low, range.high),
                   type);
}

Expr checked_index(const Reader& in, const Expr& index, int64_t length) {
  const Expr valid =
      in.checked(index, is_between(index, -length, length),
                 fmt::format("{}: an index is outside an axis of length {}", in.node.label(), length));
  return clamp(select(valid < 0, valid + length, valid), 0, length - 1);
}

Index with_positions(Index at, const Shape& axes, const Index& positions) {
  for (size_t i = 0; i < axes.size(); ++i) at[axes[i]] = positions[i];
  return at;
}

Shape extents_on(const Shape& shape, const Shape& axes) {
  Shape extents;
  for (const int64_t axis : axes) extents.push_back(shape[axis]);
  return extents;
}

Expr reduce_along(expr::Opcode op, const Shape& shape, const Shape& axes, const Index& at,
                  const std::function<Expr(const Index&)>& body, expr::Short form) {
  return expr::reduce(
      op, extents_on(shape, axes),
      [&](const Index& positions) { return body(with_positions(at, axes, positions)); }, form);
}

}  // namespace octavo::ops
