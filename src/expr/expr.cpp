#include "expr/expr.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/file.h"
#include "base/hash.h"
#include "expr/index.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::expr {
namespace {

// SplitMix64's finaliser. Equality rests on the hash, so every bit must reach every other.
uint64_t mixed(uint64_t seed, uint64_t word) {
  uint64_t x = seed * 0x9e3779b97f4a7c15 + word + 0x2545f4914f6cdd1d;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

Expr folded(Opcode op, Type type, const std::vector<Expr>& operands) {
  const Term &a = *operands[0], &b = *operands[operands.size() / 2], &c = *operands.back();
  if (type == Type::Integer) return compute(op, a.integer, b.integer, c.integer);
  return compute(op, a.number, b.number, c.number);
}

// Only identities that hold for every float, the sign of a zero aside.
std::optional<Expr> simplified_float(Opcode op, const std::vector<Expr>& operands) {
  const Expr &a = operands[0], &b = operands.back();
  if ((op == Opcode::Add && a.is(0)) || (op == Opcode::Mul && a.is(1))) return b;
  if ((op == Opcode::Add || op == Opcode::Sub) && b.is(0)) return a;
  if ((op == Opcode::Mul || op == Opcode::Div || op == Opcode::Pow) && b.is(1)) return a;
  if (op == Opcode::Pow && b.is(2)) return a * a;
  if (op == Opcode::Pow && b.is(3)) return a * a * a;
  if (op == Opcode::Fma && b.is(0)) return a * operands[1];
  return std::nullopt;
}

bool takes_integers(Opcode op) { return op >= Opcode::Add && op <= Opcode::Select; }

// A condition in the type of what it chooses between.
Expr condition_as(const Expr& condition, Type type) {
  if (condition->type == type || type == Type::Float) return converted(condition, type);
  const bool is_zero_or_one = condition->op == Opcode::Less || condition->op == Opcode::Equal;
  return to_integer(is_zero_or_one ? condition : negation(equal(condition, 0)));
}

// A set of terms' hashes with open addressing, since a walk would spend most of its time allocating the nodes
// of a std::unordered_set.
class SeenTerms {
 public:
  /// False if it was there already.
  bool insert(uint64_t hash) {
    if (hash == kFree) return !std::exchange(has_free_, true);
    uint64_t& slot = slot_for(hash);
    if (std::exchange(slot, hash) == hash) return false;
    if (2 * ++count_ > slots_.size()) {
      for (const uint64_t kept : std::exchange(slots_, std::vector(4 * slots_.size(), kFree))) {
        if (kept != kFree) slot_for(kept) = kept;
      }
    }
    return true;
  }

 private:
  static constexpr uint64_t kFree = 0;

  uint64_t& slot_for(uint64_t hash) {
    const size_t mask = slots_.size() - 1;
    size_t at = hash & mask;
    while (slots_[at] != kFree && slots_[at] != hash) at = (at + 1) & mask;
    return slots_[at];
  }

  std::vector<uint64_t> slots_ = std::vector(128, kFree);
  size_t count_ = 0;
  bool has_free_ = false;
};

}  // namespace

Type type_for(DType stored) { return is_float(stored) || size_of(stored) <= 2 ? Type::Float : Type::Integer; }

Range range_of(DType type) {
  if (type == DType::Bool) return {0, 1};
  if (size_of(type) == 8) return {};
  const int64_t count = int64_t{1} << 8 * size_of(type);
  const bool is_signed = type == DType::Int8 || type == DType::Int16 || type == DType::Int32;
  return is_signed ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Expr::Expr(double number) : Expr(make({.number = static_cast<float>(number)})) {}
Expr::Expr(std::string tensor) : Expr(make({.op = Opcode::Input, .text = std::move(tensor)})) {}

Expr Expr::integer_constant(int64_t number) {
  const auto fresh = [](int64_t value) {
    return make({.type = Type::Integer, .integer = value, .range = {value, value}});
  };
  // Most are small factors and bounds, which are made once.
  constexpr int64_t kLeast = -16, kEnd = 512;
  static const std::vector<Expr> small = [&] {
    std::vector<Expr> made;
    for (int64_t value = kLeast; value < kEnd; ++value) made.push_back(fresh(value));
    return made;
  }();
  return number >= kLeast && number < kEnd ? small[number - kLeast] : fresh(number);
}

Expr Expr::make(Term term) {
  term.axes = term.op == Opcode::Axis ? only_axis(static_cast<int>(term.integer)) : 0;
  term.has_reductions = term.op == Opcode::Reduce;
  term.has_checks = term.op == Opcode::Check;
  term.form = mixed(
      static_cast<int>(term.op) << 16 | static_cast<int>(term.type) << 8 | static_cast<int>(term.reducer),
      term.axes);
  uint64_t hash = mixed(mixed(term.form, term.integer), std::bit_cast<uint32_t>(term.number));
  if (term.op == Opcode::Axis) hash = mixed(hash, term.range.high);
  if (term.op == Opcode::Load)
    hash = mixed(mixed(hash, term.memory.id),
                 static_cast<int>(term.memory.kind) << 8 | static_cast<int>(term.memory.type));
  if (!term.text.empty()) hash = hash_bytes(as_bytes(term.text), hash);
  for (const int64_t factor : term.factors) hash = mixed(hash, factor);
  for (const Expr& operand : term.operands) {
    term.axes |= operand->axes;
    term.has_reductions |= operand->has_reductions;
    term.has_checks |= operand->has_checks;
    term.form = mixed(term.form, operand->form);
    hash = mixed(hash, operand->hash);
  }
  if (term.op == Opcode::Reduce) term.axes &= ~kInnerAxes;
  term.hash = hash;
  return Expr(std::make_shared<const Term>(std::move(term)));
}

bool Expr::is(double number) const {
  return is_constant() &&
         (term_->type == Type::Float ? term_->number : static_cast<double>(term_->integer)) == number;
}

Expr apply(Opcode op, std::vector<Expr> operands) {
  if (op == Opcode::ToFloat) return to_float(operands[0]);
  if (op == Opcode::ToInteger) return to_integer(operands[0]);
  const auto values = std::span(operands).subspan(op == Opcode::Select ? 1 : 0);
  const auto is_integer = [](const Expr& operand) { return operand->type == Type::Integer; };
  const Type type =
      takes_integers(op) && std::ranges::all_of(values, is_integer) ? Type::Integer : Type::Float;
  for (Expr& value : values) value = converted(value, type);
  if (op == Opcode::Select) {
    if (operands[0].is_constant() || values[0] == values[1]) return values[operands[0].is(0) ? 1 : 0];
    if (values[0]->op == Opcode::Load && values[0][1] == operands[0] && values[1].is(0)) return values[0];
    operands[0] = condition_as(operands[0], type);
  }
  if (op == Opcode::Sub && type == Type::Integer) return operands[0] + operands[1] * -1;
  if (std::ranges::all_of(operands, &Expr::is_constant)) return folded(op, type, operands);
  if (type == Type::Integer) return apply_to_integers(op, std::move(operands));
  if (auto simpler = simplified_float(op, operands)) return *simpler;
  return Expr::make({op, type, std::move(operands)});
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  if (operands == expr->operands) return expr;
  switch (expr->op) {
    case Opcode::Load:
      return operands[1].is(0) ? converted(0, expr->type)
                               : Expr::make({.op = Opcode::Load,
                                             .type = expr->type,
                                             .operands = std::move(operands),
                                             .memory = expr->memory,
                                             .range = expr->range});
    case Opcode::Reduce:
      return Expr::make(
          {Opcode::Reduce, expr->type, std::move(operands), expr->integer, 0, {}, expr->reducer});
    case Opcode::Check:
      return checked(operands[0], operands[1], expr->text);
    case Opcode::Sum:
      return weighted_sum(operands, expr->factors, expr->integer);
    default:
      return apply(expr->op, std::move(operands));
  }
}

Expr axis(int id, int64_t extent) {
  if (extent <= 1) return 0;
  return Expr::make({.op = Opcode::Axis, .type = Type::Integer, .integer = id, .range = {0, extent - 1}});
}

Expr load(Memory memory, const Expr& offset, const Expr& wanted) {
  const Type type = type_for(memory.type);
  if (wanted.is(0)) return converted(0, type);
  const Range range = type == Type::Integer ? range_of(memory.type) : Range{};
  return Expr::make({.op = Opcode::Load,
                     .type = type,
                     .operands = {offset, wanted},
                     .memory = std::move(memory),
                     .range = range});
}

Expr lookup(const Tensor& table, const Expr& position) {
  const Expr at = clamp(position, 0, table.size() - 1);
  Term term{.op = Opcode::Load, .type = type_for(table.type()), .operands = {at, 1}};
  Tensor entries = table;
  if (term.type == Type::Float) {
    const std::vector<float> numbers = to_floats(table);
    if (at.is_constant() || std::ranges::count(numbers, numbers[0]) == table.size())
      return numbers[at->range.low];
  } else {
    const Shape numbers = to_integers(table);
    const auto [low, high] = std::ranges::minmax(numbers);
    if (at.is_constant() || low == high) return numbers[at->range.low];
    term.range = {low, high};
    if (term.range.is_within(INT32_MIN, INT32_MAX)) entries = cast(table, DType::Int32);
  }
  term.memory = {Memory::Kind::Table, static_cast<int64_t>(hash_bytes(entries.bytes())), entries.type(),
                 entries};
  return Expr::make(std::move(term));
}

Expr checked(const Expr& value, const Expr& is_valid, std::string complaint) {
  if (is_valid.is(1)) return value;
  return Expr::make({.op = Opcode::Check,
                     .type = Type::Integer,
                     .operands = {value, is_valid},
                     .text = std::move(complaint),
                     .range = value->range});
}

Expr to_float(const Expr& a) {
  if (a->type == Type::Float) return a;
  return a.is_constant() ? static_cast<float>(a->integer) : Expr::make({Opcode::ToFloat, Type::Float, {a}});
}

Expr to_integer(const Expr& a) {
  if (a->type == Type::Integer) return a;
  if (a.is_constant()) return truncated(a->number);
  if (a->op == Opcode::ToFloat && a[0]->range.is_within(-(1 << 24), 1 << 24)) return a[0];
  Term term{Opcode::ToInteger, Type::Integer, {a}};
  if (a->op == Opcode::Less || a->op == Opcode::Equal) term.range = {0, 1};
  if (a->op == Opcode::Load && !is_float(a->memory.type)) term.range = range_of(a->memory.type);
  if (a->op == Opcode::Saturate && a[1].is_constant() && a[2].is_constant())
    term.range = {truncated(std::min(a[1]->number, 0.0f)), truncated(std::max(a[2]->number, 0.0f))};
  return Expr::make(std::move(term));
}

Expr converted(const Expr& a, Type type) { return type == Type::Float ? to_float(a) : to_integer(a); }

Expr stored_as(const Expr& a, DType type) {
  if (type == DType::Float16) return apply(Opcode::RoundToHalf, {a});
  const Range range = range_of(type);
  if (is_float(type) || a->type == Type::Float || a->range.is_within(range.low, range.high))
    return converted(a, type_for(type));
  return converted(apply(Opcode::And, {a - range.low, range.high - range.low}) + range.low, type_for(type));
}

Expr operator+(const Expr& a, const Expr& b) { return apply(Opcode::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return apply(Opcode::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return apply(Opcode::Mul, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return apply(Opcode::Div, {a, b}); }
Expr operator-(const Expr& a) { return a * -1; }
Expr operator<(const Expr& a, const Expr& b) { return apply(Opcode::Less, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return apply(Opcode::Equal, {a, b}); }
Expr negation(const Expr& a) { return equal(a, 0); }

Expr both(const Expr& a, const Expr& b) {
  return a->type == Type::Integer && b->type == Type::Integer ? apply(Opcode::And, {a, b}) : a * b;
}

Expr select(const Expr& condition, const Expr& a, const Expr& b) {
  return apply(Opcode::Select, {condition, a, b});
}

Expr min(const Expr& a, const Expr& b) { return apply(Opcode::Min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return apply(Opcode::Max, {a, b}); }
Expr clamp(const Expr& a, const Expr& low, const Expr& high) { return min(high, max(low, a)); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) { return apply(Opcode::Fma, {a, b, c}); }
Expr pow(const Expr& a, const Expr& b) { return apply(Opcode::Pow, {a, b}); }
Expr abs(const Expr& a) { return a->type == Type::Float ? apply(Opcode::Abs, {a}) : max(a, -a); }
Expr floor(const Expr& a) { return apply(Opcode::Floor, {a}); }
Expr round(const Expr& a) { return apply(Opcode::Round, {a}); }
Expr exp(const Expr& a) { return apply(Opcode::Exp, {a}); }
Expr expm1(const Expr& a) { return apply(Opcode::Expm1, {a}); }
Expr log(const Expr& a) { return apply(Opcode::Log, {a}); }
Expr log1p(const Expr& a) { return apply(Opcode::Log1p, {a}); }
Expr sqrt(const Expr& a) { return apply(Opcode::Sqrt, {a}); }
Expr erf(const Expr& a) { return apply(Opcode::Erf, {a}); }
Expr tanh(const Expr& a) { return apply(Opcode::Tanh, {a}); }
Expr sigmoid(const Expr& a) { return apply(Opcode::Sigmoid, {a}); }
Expr detach(const Expr& a) { return apply(Opcode::Detach, {a}); }

void for_each_term(std::span<const Expr> roots, const std::function<void(const Expr&)>& visit) {
  SeenTerms seen;
  const auto descend = [&](const auto& self, const Expr& term) -> void {
    if (!seen.insert(term->hash)) return;
    for (const Expr& operand : term->operands) self(self, operand);
    visit(term);
  };
  for (const Expr& root : roots) descend(descend, root);
}

Rewriter Rewriter::substituting(std::unordered_map<int, Expr> axes) {
  Axes replaced = 0;
  for (const auto& [id, value] : axes) replaced |= only_axis(id);
  return Rewriter([replaced, axes = std::move(axes)](const Expr& term, Rewriter&) -> std::optional<Expr> {
    // A reduction hides the axes that it runs over.
    if (!(term->axes & replaced) && !term->has_reductions) return term;
    if (term->op == Opcode::Axis) return axes.at(static_cast<int>(term->integer));
    return std::nullopt;
  });
}

Expr Rewriter::operator()(const Expr& expr) {
  if (expr.is_constant()) return expr;
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  std::optional<Expr> result = rule_(expr, *this);
  if (!result) {
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back((*this)(operand));
    result = with_operands(expr, std::move(operands));
  }
  return done_.emplace(expr, std::move(*result)).first->second;
}

}  // namespace octavo::expr
