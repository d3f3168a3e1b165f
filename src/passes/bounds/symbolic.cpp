#include "passes/bounds/symbolic.h"

#include <algorithm>

#include "base/error.h"
#include "expr/checks.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::passes::bounds {

Index Symbolic::list() const {
  if (!is_short(shape)) fail_input("a list of its parameters has no fixed length");
  const Shape sizes = capacity_of(shape);
  Index elements;
  for (int64_t i = 0; i < element_count(sizes); ++i) elements.push_back(element(expr::unflatten(i, sizes)));
  return elements;
}

Index extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

bool is_static(std::span<const Expr> shape) { return std::ranges::all_of(shape, &Expr::is_constant); }

bool is_bounded(const Index& shape) {
  double elements = 1;
  for (const Expr& extent : shape) elements *= std::max(static_cast<double>(extent->range.high), 1.0);
  return elements <= kMostElements;
}

bool is_short(const Index& shape) {
  // The longest reduction that is spelled out.
  constexpr int64_t kLongest = 16;
  return is_static(shape) && element_count(capacity_of(shape)) <= kLongest;
}

Shape capacity_of(const Index& shape) {
  if (!is_bounded(shape)) fail_input("nothing bounds its shape");
  Shape capacity;
  for (const Expr& extent : shape) capacity.push_back(extent->range.high);
  return capacity;
}

Expr product_of(std::span<const Expr> extents) {
  Expr product = 1;
  for (const Expr& extent : extents) product = product * extent;
  return product;
}

Index broadcast_extents(const Index& a, const Index& b) {
  if (a.size() < b.size()) return broadcast_extents(b, a);
  Index shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Expr& extent = shape[a.size() - b.size() + i];
    if (extent.is(1)) extent = b[i];
    if (!b[i].is(1) && extent != b[i]) fail_input("two of its extents cannot be proved equal");
  }
  return shape;
}

Expr is_live(const Index& shape, const Index& at) {
  Expr live = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_constant()) live = both(live, at[axis] < shape[axis]);
  }
  return live;
}

Expr is_true(const Expr& number) { return to_integer(negation(equal(number, 0))); }

Expr lesser(const Expr& a, const Expr& b) {
  const expr::Range gap = (b - a)->range;
  if (a == b || (a->range.is_bounded() && b->range.is_bounded() && (gap.low >= 0 || gap.high <= 0)))
    return gap.low >= 0 ? a : b;
  return min(a, b);
}

Expr either(const Expr& condition, const Expr& a, const Expr& b) {
  return select(condition, checked_only_if(condition, a), checked_only_if(negation(condition), b));
}

std::function<Expr(const Index&)> entries_of(Index list) {
  return [list = std::move(list)](const Index& at) {
    Expr entry = list.back();
    for (int64_t i = std::ssize(list) - 1; i-- > 0;) entry = select(at[0] < i + 1, list[i], entry);
    return entry;
  };
}

Shape known_integers(const Symbolic& tensor) {
  if (!tensor.value) fail_input("one of its parameters depends on the data");
  return to_integers(tensor.value);
}

}  // namespace octavo::passes::bounds
