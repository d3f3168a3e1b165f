#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "ops/training/primitives.h"

namespace octavo::autodiff {

/// A pointwise function of tensors, written as arithmetic. It never changes, and copies share their terms.
class Expr {
 public:
  Expr(double constant);
  explicit Expr(std::string tensor);
  /// Operands that do nothing, such as a factor of 1, are left out.
  static Expr apply(ops::Opcode op, std::vector<Expr> operands);

  /// The node, as yet without names or outputs, that computes `results` at `shape`. Its inputs are in the
  /// order of `preferred`, and then in that of their use.
  static Node to_node(std::span<const Expr> results, Shape shape,
                      std::span<const std::string> preferred = {});
  /// The value of each instruction of a Formula node, with some of its inputs replaced.
  static std::vector<Expr> terms_of(const Node& node, const std::map<std::string, Expr>& replaced = {});

 private:
  struct Term;
  class Encoder;
  explicit Expr(Term term);
  bool is(float constant) const;

  std::shared_ptr<const Term> term_;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator<(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& a, const Expr& b);
/// On a tie, the gradient goes to `b`.
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// The gradient passes at the bounds too.
Expr clamp(const Expr& a, const Expr& low, const Expr& high);
Expr abs(const Expr& a);
Expr pow(const Expr& a, const Expr& b);
Expr exp(const Expr& a);
Expr log(const Expr& a);
Expr sqrt(const Expr& a);
Expr erf(const Expr& a);
Expr tanh(const Expr& a);
Expr round_straight_through(const Expr& a);
Expr detach(const Expr& a);

}  // namespace octavo::autodiff
