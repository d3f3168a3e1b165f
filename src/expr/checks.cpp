#include "expr/checks.h"

namespace octavo::expr {

Expr checked_only_if(const Expr& wanted, const Expr& element) {
  if (wanted.is(1)) return element;
  return Rewriter([&](const Expr& term, Rewriter& rewritten) -> std::optional<Expr> {
    if (!term->has_checks) return term;
    if (term->op != Opcode::Check) return std::nullopt;
    return checked(rewritten(term[0]), max(rewritten(term[1]), negation(wanted)), term->text);
  })(element);
}

}  // namespace octavo::expr
