#include "ops/registry.h"

#include <algorithm>

#include "base/error.h"
#include "ops/bounded/operators.h"
#include "ops/training/primitives.h"

namespace octavo::ops {

// One line for each file in kernels/, which defines NAME_operators().
// clang-format off
#define OCTAVO_FAMILIES(FAMILY) \
  FAMILY(activation) \
  FAMILY(arithmetic) \
  FAMILY(branch) \
  FAMILY(cast) \
  FAMILY(col2im) \
  FAMILY(concat) \
  FAMILY(conv) \
  FAMILY(einsum) \
  FAMILY(fourier) \
  FAMILY(gather) \
  FAMILY(grid) \
  FAMILY(local_norm) \
  FAMILY(logic) \
  FAMILY(loop) \
  FAMILY(matmul) \
  FAMILY(normalization) \
  FAMILY(one_hot) \
  FAMILY(pad) \
  FAMILY(pool) \
  FAMILY(quantize) \
  FAMILY(recurrent) \
  FAMILY(reduce) \
  FAMILY(resize) \
  FAMILY(roi_align) \
  FAMILY(rotary) \
  FAMILY(scan) \
  FAMILY(selection) \
  FAMILY(shape) \
  FAMILY(slice) \
  FAMILY(softmax) \
  FAMILY(transpose) \
  FAMILY(unary) \
  FAMILY(view)
// clang-format on

#define OCTAVO_DECLARE(name) std::vector<Operator> name##_operators();
OCTAVO_FAMILIES(OCTAVO_DECLARE)

std::span<const Operator> all_operators() {
  static const std::vector<Operator> operators = [] {
    std::vector<Operator> all;
#define OCTAVO_LIST(name) name##_operators,
    for (const auto family : {OCTAVO_FAMILIES(OCTAVO_LIST)}) {
      for (Operator& op : family()) all.push_back(std::move(op));
    }
    std::ranges::sort(all, {}, &Operator::name);
    return all;
  }();
  return operators;
}

const Operator* find_operator(std::string_view name) {
  const auto operators = all_operators();
  const auto found = std::ranges::lower_bound(operators, name, {}, &Operator::name);
  return found != operators.end() && found->name == name ? &*found : nullptr;
}

const Operator& operator_of(const Node& node) {
  const Operator* found = find_operator(node.op);
  if (!found) found = find_primitive(node.op);
  if (!found) found = find_bounded_operator(node.op);
  if (!found) fail_input("{}: this operator is not supported", node.label());
  return *found;
}

bool only_moves_data(const Node& node) {
  const Operator& op = operator_of(node);
  return (op.role == Role::Movement || op.role == Role::View) && (!op.moves_only || op.moves_only(node));
}

}  // namespace octavo::ops
