#include "ops/registry.h"

#include <algorithm>

#include "base/error.h"

namespace octavo::ops {

std::span<const Operator> all_operators() { return {}; }

const Operator* find_operator(std::string_view name) {
  const auto operators = all_operators();
  const auto found = std::ranges::lower_bound(operators, name, {}, &Operator::name);
  return found != operators.end() && found->name == name ? &*found : nullptr;
}

const Operator& operator_of(const Node& node) {
  const Operator* found = find_operator(node.op);
  if (!found) fail_input("{}: this operator is not supported", node.label());
  return *found;
}

bool only_moves_data(const Node& node) {
  const Operator& op = operator_of(node);
  return (op.role == Role::Movement || op.role == Role::View) && (!op.moves_only || op.moves_only(node));
}

}  // namespace octavo::ops
