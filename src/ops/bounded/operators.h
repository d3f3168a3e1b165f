#pragma once

// The internal operators that give data-dependent shapes a fixed capacity: see passes/bounds. No file can
// hold them. Their sizes are constant inputs, not attributes, so that a node is the same at every input
// shape.

#include "ops/operator.h"

namespace octavo::ops {

/// (marks) -> (positions, count): the row-major positions of the marks that are true, and then zeros.
inline constexpr const char* kCompact = "octavo.Compact";

/// NonMaxSuppression with all five inputs and a sixth, the room for one class and for the whole result.
/// It gives the rows that fit, then zeros; and their count.
inline constexpr const char* kSuppress = "octavo.Suppress";

/// RoiAlign with a fourth input, a count. The boxes from there on are not read, and give zeros.
inline constexpr const char* kCountedRoiAlign = "octavo.RoiAlign";

/// (padded, shape) -> the corner of that shape. The attribute `axes` lists those that it may shorten.
inline constexpr const char* kTrim = "octavo.Trim";

/// An attribute of these operators: the one in the user's file that the node does the work of.
inline constexpr const char* kStandsFor = "stands_for";

/// The operator to name in a report.
inline std::string shown_operator(const Node& node) { return node.text(kStandsFor, node.op); }

/// Null if there is none of that name.
const Operator* find_bounded_operator(std::string_view name);

/// The elements of `padded` below `shape` on every axis. It is shared if that is all of them.
Tensor trimmed(const Tensor& padded, const Shape& shape);

}  // namespace octavo::ops
