#pragma once

// How the results of a region lie. Each `element` is written in expr::every_position of its tensor's shape.

#include "compiler/layout/program_builder.h"

namespace octavo::compiler {

/// The axis along which most of what `element` loads is contiguous. The last, if that makes no difference.
int64_t contiguous_axis(const expr::Expr& element, const Shape& shape);

/// The layout that the tensor's readers will want, or else the one that keeps its sources' order.
Value natural_layout(const ProgramBuilder& builder, const std::string& tensor, const expr::Expr& element);
/// The same for a tensor that is stored at `at` by the region that computes `main`.
Value layout_beside(const ProgramBuilder& builder, const std::string& tensor, const expr::Index& at,
                    const Value& main);

/// `value` with the pitch, and the offset into the value that `element` loads, that make it a view of that.
std::optional<Value> as_view(const ir::Program& program, const expr::Expr& element, Value value);

/// Whether `position` takes each value from 0 up to the size of `shape` once.
bool is_one_to_one(const expr::Expr& position, const Shape& shape);
/// A number that it is known never to be below.
float lowest_of(const ir::Program& program, const expr::Expr& element);

}  // namespace octavo::compiler
