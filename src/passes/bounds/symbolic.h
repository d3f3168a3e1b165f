#pragma once

#include <functional>
#include <memory>

#include "ops/operator.h"

namespace octavo::passes::bounds {

using expr::Expr;
using expr::Index;

/// A tensor whose extents are expressions of counts in memory. The top of an extent's range is the axis's
/// capacity, so axes that are provably equal have equal capacities. Elements beyond the extents are padding,
/// which may hold any numbers.
struct Symbolic {
  DType type = DType::Float32;
  Index shape;
  /// Safe to evaluate at any index.
  std::function<Expr(const Index&)> element;
  /// The static tensor that holds it at its capacity, once there is one.
  std::string stored;
  /// Its elements, if they are known already.
  Tensor value;

  int64_t rank() const { return std::ssize(shape); }
  /// Its elements in order. It must be static, and short.
  Index list() const;
};

/// Null stands for an optional input that is left out.
using Ref = std::shared_ptr<Symbolic>;
using Refs = std::vector<Ref>;

Index extents_of(const Shape& shape);
bool is_static(std::span<const Expr> shape);
bool is_bounded(const Index& shape);
/// Whether it is static, and as short as a list of sizes.
bool is_short(const Index& shape);
/// Refuses a shape that is not bounded.
Shape capacity_of(const Index& shape);
Expr product_of(std::span<const Expr> extents);
/// Refuses extents that are neither provably equal nor 1.
Index broadcast_extents(const Index& a, const Index& b);

/// Whether the element at `at` is no padding.
Expr is_live(const Index& shape, const Index& at);
/// An integer, 1 or 0.
Expr is_true(const Expr& number);
/// min(), which also sees that n is at most n + m.
Expr lesser(const Expr& a, const Expr& b);
/// select(), in which the checks of the side that is not taken cannot fail.
Expr either(const Expr& condition, const Expr& a, const Expr& b);

/// The elements of a vector that holds `list`.
std::function<Expr(const Index&)> entries_of(Index list);
/// Refuses a tensor whose elements are not known.
Shape known_integers(const Symbolic& tensor);

}  // namespace octavo::passes::bounds
