#include "expr/checks.h"

#include <algorithm>

namespace octavo::expr {

Expr checked_only_if(const Expr& wanted, const Expr& element, std::span<const Expr> settled) {
  if (wanted.is(1) || !element->has_checks) return element;
  return Rewriter([&](const Expr& term, Rewriter& rewritten) -> std::optional<Expr> {
    if (!term->has_checks || std::ranges::count(settled, term) > 0) return term;
    if (term->op != Opcode::Check) return std::nullopt;
    return checked(rewritten(term[0]), max(rewritten(term[1]), negation(wanted)), term->text);
  })(element);
}

}  // namespace octavo::expr
