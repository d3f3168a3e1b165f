#include "graph/equal.h"

#include <algorithm>

#include "tensor/convert.h"

namespace octavo {
namespace {

bool are_equal_attributes(const Attribute& a, const Attribute& b) {
  const auto equals_b = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return are_equal(value, std::get<T>(b));
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
      return value == std::get<T>(b) || are_equal(*value, *std::get<T>(b));
    } else {
      return value == std::get<T>(b);
    }
  };
  return a.index() == b.index() && std::visit(equals_b, a);
}

}  // namespace

bool are_equal(const Tensor& a, const Tensor& b) {
  if (!a || !b) return !a && !b;
  return a.bytes().data() == b.bytes().data() ? a.type() == b.type() && a.shape() == b.shape()
                                              : identical(a, b);
}

bool are_equal(const Node& a, const Node& b) {
  return a.name == b.name && a.op == b.op && a.inputs == b.inputs && a.outputs == b.outputs &&
         a.captures == b.captures && a.origins == b.origins &&
         std::ranges::equal(a.attributes, b.attributes, [](const auto& x, const auto& y) {
           return x.first == y.first && are_equal_attributes(x.second, y.second);
         });
}

bool are_equal(const Graph& a, const Graph& b) {
  const auto same_port = [](const Port& x, const Port& y) { return x.name == y.name && x.type == y.type; };
  return a.opset == b.opset && std::ranges::equal(a.inputs, b.inputs, same_port) &&
         std::ranges::equal(a.outputs, b.outputs, same_port) &&
         std::ranges::equal(a.nodes, b.nodes, [](const Node& x, const Node& y) { return are_equal(x, y); }) &&
         std::ranges::equal(a.constants, b.constants, [](const auto& x, const auto& y) {
           return x.first == y.first && are_equal(x.second, y.second);
         });
}

}  // namespace octavo
