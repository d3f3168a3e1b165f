#pragma once

// What an operator's meaning is written with. A meaning gives one element of a result as an expression of the
// inputs' elements. The compiler fuses by putting one meaning inside another.

#include "expr/region.h"
#include "ops/operator.h"

namespace octavo::ops {

using expr::Expr;
using expr::Index;

/// One result of a node whose shapes are static and hold elements, and the way to its inputs.
class Reader {
 public:
  /// Where `wanted` is 0 the element is made of any numbers, and the node's checks do not fail.
  Reader(const Node& node, InputTypes inputs, size_t output, const TensorType& result, Expr wanted = 1)
      : node(node), inputs(inputs), output(output), result(result), wanted_(std::move(wanted)) {}
  virtual ~Reader() = default;

  /// Of expr::type_for the input's type. Where `wanted` is 0, `at` may be outside the tensor, and the result
  /// is any number.
  Expr read(size_t input, const Index& at, const Expr& wanted = 1) {
    return element(input, at, wanted_.is(1) ? wanted : both(wanted_, wanted));
  }
  /// The element that broadcasting puts at `at`.
  Expr broadcast(size_t input, const Index& at) {
    return read(input, expr::before_broadcast(at, shape(input)));
  }
  /// An input of one element.
  Expr only(size_t input) { return read(input, Index(shape(input).size(), 0)); }
  const Shape& shape(size_t input) const { return inputs[input]->shape; }
  /// A meaning makes its checks with this, in place of expr::checked.
  Expr checked(const Expr& value, const Expr& is_valid, std::string complaint) const;

  /// The operator's meaning at `at`, as the result holds it.
  Expr meaning(const Index& at);

  const Node& node;
  const InputTypes inputs;
  const size_t output;
  const TensorType& result;

 private:
  virtual Expr element(size_t input, const Index& at, const Expr& wanted) = 0;
  Expr scalar_meaning(const Operator& op, const Index& at);

  Expr wanted_;
};

/// Whether the operator has a `scalar` or an `element`.
bool has_meaning(const Operator& op);

/// The plain kernel of an operator that has a meaning.
void run_meaning(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs);

/// An element of a tensor that is known, as a constant.
Expr constant_element(const Tensor& tensor, int64_t position);
/// ONNX's Cast of a number that is a float or, with `is_whole`, an integer.
Expr cast_to(const Expr& value, bool is_whole, DType type);
/// An index from the data, which may count from the end. One outside the axis fails the run.
Expr checked_index(const Reader& in, const Expr& index, int64_t length);

/// `at` with other positions on some axes.
Index with_positions(Index at, const Shape& axes, const Index& positions);
Shape extents_on(const Shape& shape, const Shape& axes);
/// Reduces body(index) over the indices that differ from `at` only on `axes`.
Expr reduce_along(expr::Opcode op, const Shape& shape, const Shape& axes, const Index& at,
                  const std::function<Expr(const Index&)>& body, expr::Short form = expr::Short::SpelledOut);

}  // namespace octavo::ops
