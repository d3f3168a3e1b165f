#pragma once

#include "expr/expr.h"

namespace octavo::expr {

/// An element that is not wanted is made of any numbers, so its checks must not fail.
Expr checked_only_if(const Expr& wanted, const Expr& element);

}  // namespace octavo::expr
