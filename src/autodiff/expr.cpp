#include "autodiff/expr.h"

#include <algorithm>
#include <bit>

namespace octavo::autodiff {

using ops::Formula;
using ops::Opcode;

struct Expr::Term {
  Opcode op;
  std::vector<Expr> operands;
  std::string tensor;
  float constant = 0;
};

// Writes each distinct term once, after its operands.
class Expr::Encoder {
 public:
  int32_t encode(const Expr& expr) {
    const Term& term = *expr.term_;
    if (const auto found = visited_.find(&term); found != visited_.end()) return found->second;
    Formula::Instruction instruction{term.op};
    for (size_t i = 0; i < term.operands.size(); ++i) instruction.operands[i] = encode(term.operands[i]);
    if (term.op == Opcode::Constant) instruction.operands[0] = std::bit_cast<int32_t>(term.constant);
    if (term.op == Opcode::Input) {
      instruction.operands[0] = static_cast<int32_t>(std::ranges::find(inputs, term.tensor) - inputs.begin());
      if (instruction.operands[0] == std::ssize(inputs)) inputs.push_back(term.tensor);
    }
    const auto [place, is_new] = places_.emplace(instruction, static_cast<int32_t>(code.size()));
    if (is_new) code.push_back(instruction);
    return visited_[&term] = place->second;
  }

  std::vector<Formula::Instruction> code;
  std::vector<std::string> inputs;

 private:
  std::map<const Term*, int32_t> visited_;
  std::map<Formula::Instruction, int32_t> places_;
};

Expr::Expr(Term term) : term_(std::make_shared<Term>(std::move(term))) {}
Expr::Expr(double constant) : Expr(Term{.op = Opcode::Constant, .constant = static_cast<float>(constant)}) {}
Expr::Expr(std::string tensor) : Expr(Term{.op = Opcode::Input, .tensor = std::move(tensor)}) {}

bool Expr::is(float constant) const { return term_->op == Opcode::Constant && term_->constant == constant; }

Expr Expr::apply(Opcode op, std::vector<Expr> operands) {
  const Expr &a = operands[0], &b = operands.back();
  if (std::ranges::all_of(operands,
                          [](const Expr& operand) { return operand.term_->op == Opcode::Constant; }))
    return ops::compute(op, a.term_->constant, operands[operands.size() / 2].term_->constant,
                        b.term_->constant);
  if ((op == Opcode::Add && a.is(0)) || (op == Opcode::Mul && a.is(1))) return b;
  if ((op == Opcode::Add || op == Opcode::Sub) && b.is(0)) return a;
  if ((op == Opcode::Mul || op == Opcode::Div || op == Opcode::Pow) && b.is(1)) return a;
  if (op == Opcode::Pow && b.is(2)) return a * a;
  if (op == Opcode::Pow && b.is(3)) return a * a * a;
  return Expr(Term{op, std::move(operands)});
}

Node Expr::to_node(std::span<const Expr> results, Shape shape, std::span<const std::string> preferred) {
  Encoder encoder;
  Formula formula{std::move(shape)};
  for (const Expr& result : results) formula.results.push_back(encoder.encode(result));
  std::vector<std::string> inputs = encoder.inputs;
  std::ranges::stable_sort(inputs, {},
                           [&](const std::string& input) { return std::ranges::find(preferred, input); });
  formula.code = std::move(encoder.code);
  for (auto& [op, operands] : formula.code) {
    if (op == Opcode::Input)
      operands[0] =
          static_cast<int32_t>(std::ranges::find(inputs, encoder.inputs[operands[0]]) - inputs.begin());
  }
  return {.op = Formula::kOp, .inputs = std::move(inputs), .attributes = formula.attributes()};
}

std::vector<Expr> Expr::terms_of(const Node& node, const std::map<std::string, Expr>& replaced) {
  std::vector<Expr> terms;
  for (const auto& [op, from] : Formula::of(node).code) {
    if (op == Opcode::Constant) {
      terms.emplace_back(std::bit_cast<float>(from[0]));
    } else if (op == Opcode::Input) {
      const auto found = replaced.find(node.inputs[from[0]]);
      terms.push_back(found == replaced.end() ? Expr(node.inputs[from[0]]) : found->second);
    } else {
      std::vector<Expr> operands;
      for (const int32_t operand : std::span(from).first(operand_count(op)))
        operands.push_back(terms[operand]);
      terms.push_back(apply(op, std::move(operands)));
    }
  }
  return terms;
}

Expr operator+(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Mul, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Div, {a, b}); }
Expr operator-(const Expr& a) { return 0 - a; }
Expr operator<(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Less, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Equal, {a, b}); }
Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return Expr::apply(Opcode::Select, {condition, a, b});
}
Expr min(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Max, {a, b}); }
Expr clamp(const Expr& a, const Expr& low, const Expr& high) { return min(high, max(low, a)); }
Expr abs(const Expr& a) { return max(a, 0) - min(a, 0); }
Expr pow(const Expr& a, const Expr& b) { return Expr::apply(Opcode::Pow, {a, b}); }
Expr exp(const Expr& a) { return Expr::apply(Opcode::Exp, {a}); }
Expr log(const Expr& a) { return Expr::apply(Opcode::Log, {a}); }
Expr sqrt(const Expr& a) { return Expr::apply(Opcode::Sqrt, {a}); }
Expr erf(const Expr& a) { return Expr::apply(Opcode::Erf, {a}); }
Expr tanh(const Expr& a) { return Expr::apply(Opcode::Tanh, {a}); }
Expr round_straight_through(const Expr& a) { return Expr::apply(Opcode::Round, {a}); }
Expr detach(const Expr& a) { return Expr::apply(Opcode::Detach, {a}); }

}  // namespace octavo::autodiff
