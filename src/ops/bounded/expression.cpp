// A program is a list of integers: the result's type, its rank and its shape, and then each distinct term,
// operands first, as its opcode, one number of its own, the count of its operands, their places among the
// terms, and the factors of a Sum.

#include "ops/bounded/expression.h"

#include <bit>
#include <set>

#include "ops/bounded/operators.h"
#include "ops/kernel.h"

namespace octavo::ops {
namespace {

// No term has this opcode here, so it can tell the two types of constant apart.
constexpr expr::Opcode kFloatConstant = expr::Opcode::Input;

class ProgramCursor {
 public:
  explicit ProgramCursor(const TensorType& program) : rest_(program.value.values<int64_t>()) {}

  bool is_done() const { return rest_.empty(); }
  std::span<const int64_t> take(size_t count) {
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }
  int64_t next() { return take(1)[0]; }

  TensorType result() {
    const auto type = static_cast<DType>(next());
    const auto shape = take(next());
    return {type, {shape.begin(), shape.end()}};
  }

 private:
  std::span<const int64_t> rest_;
};

Types infer_expression(const Node&, InputTypes inputs) { return {ProgramCursor(*inputs[0]).result()}; }

Expr next_term(ProgramCursor& cursor, std::span<const Expr> terms, Reader& in, const Index& at) {
  using enum expr::Opcode;
  const auto op = static_cast<expr::Opcode>(cursor.next());
  const int64_t number = cursor.next();
  std::vector<Expr> operands;
  for (const int64_t place : cursor.take(cursor.next())) operands.push_back(terms[place]);
  switch (op) {
    case Constant:
      return number;
    case kFloatConstant:
      return std::bit_cast<float>(static_cast<int32_t>(number));
    case Axis:
      return at[number];
    case Load:
      return in.read(number, expr::unflatten(operands[0], in.shape(number)), operands[1]);
    case Check:
      return in.checked(
          operands[0], operands[1],
          std::get<std::vector<std::string>>(in.node.attributes.at(Expression::kComplaints))[number]);
    case Sum:
      return expr::weighted_sum(operands, cursor.take(operands.size()), number);
    default:
      return expr::apply(op, std::move(operands));
  }
}

Expr expression_element(Reader& in, const Index& at) {
  ProgramCursor cursor(*in.inputs[0]);
  cursor.result();
  std::vector<Expr> terms;
  while (!cursor.is_done()) terms.push_back(next_term(cursor, terms, in, at));
  return terms.back();
}

}  // namespace

Expression::Expression(DType type, const Shape& shape, const Expr& element) {
  using enum expr::Opcode;
  // Sorted, because the order of the terms follows from sizes.
  std::set<int64_t> ids;
  std::set<std::string> texts;
  expr::for_each_term({&element, 1}, [&](const Expr& term) {
    if (term->op == Reduce || term->memory.kind != expr::Memory::Kind::Tensor)
      fail_input("an element of its result takes a reduction or a table");
    if (term->op == Load) ids.insert(term->memory.id);
    if (term->op == Check) texts.insert(term->text);
  });
  tensors.assign(ids.begin(), ids.end());
  complaints.assign(texts.begin(), texts.end());

  Shape words{static_cast<int64_t>(type), std::ssize(shape)};
  words.insert(words.end(), shape.begin(), shape.end());
  expr::ExprMap<int64_t> places;
  expr::for_each_term({&element, 1}, [&](const Expr& term) {
    const bool is_float_constant = term.is_constant() && term->type == expr::Type::Float;
    int64_t number = is_float_constant ? std::bit_cast<int32_t>(term->number) : term->integer;
    if (term->op == Load) number = 1 + std::distance(ids.begin(), ids.find(term->memory.id));
    if (term->op == Check) number = std::distance(texts.begin(), texts.find(term->text));
    words.insert(words.end(), {static_cast<int64_t>(is_float_constant ? kFloatConstant : term->op), number,
                               std::ssize(term->operands)});
    for (const Expr& operand : term->operands) words.push_back(places.at(operand));
    words.insert(words.end(), term->factors.begin(), term->factors.end());
    places.emplace(term, std::ssize(places));
  });
  program = make_vector(words);
}

Operator expression_operator() {
  return {.name = Expression::kOp,
          .inputs = {1, kVariadic},
          .attributes = {Expression::kComplaints, kStandsFor},
          .infer = infer_expression,
          .run = run_meaning,
          .foldable = false,
          .element = expression_element};
}

}  // namespace octavo::ops
