#pragma once

#include "expr/expr.h"

namespace octavo::expr {

/// An element that is not wanted is made of any numbers, so its checks must not fail. The `settled` terms
/// have seen to that already.
Expr checked_only_if(const Expr& wanted, const Expr& element, std::span<const Expr> settled = {});

}  // namespace octavo::expr
