#pragma once

#include "ops/operator.h"

namespace octavo::ops {

/// An internal operator whose result is any expression of a position and of its inputs' elements, without
/// reductions. The first input is a constant, the program. The fuser takes it like any other meaning.
struct Expression {
  static constexpr const char* kOp = "octavo.Expression";
  static constexpr const char* kComplaints = "complaints";

  /// `element` is written in every_position(shape). A load's Memory::id is any number for its tensor, and its
  /// offset is a row-major position.
  Expression(DType type, const Shape& shape, const expr::Expr& element);

  Tensor program;
  /// The node's inputs after the program, as the ids of its loads.
  std::vector<int64_t> tensors;
  /// The attribute kComplaints: what its checks say.
  std::vector<std::string> complaints;
};

Operator expression_operator();

}  // namespace octavo::ops
