#pragma once

// A rule gives the results of one of the user's nodes from its symbolic inputs, or refuses it as bad input.

#include "passes/bounds/scope.h"

namespace octavo::passes::bounds {

struct Call {
  const Node& node;
  const Refs& inputs;
  PaddedGraph& padded;
  Scope& scope;

  /// Null if it is left out.
  Ref optional(size_t input) const { return input < inputs.size() ? inputs[input] : nullptr; }
};

using Rule = Refs(const Call& call);
using Rules = std::vector<std::pair<const char*, Rule*>>;

Rules control_rules();
Rules indexing_rules();
Rules movement_rules();
Rules parallel_rules();
Rules selection_rules();

Refs translate_elementwise(const Call& call);

/// For a node that treats alone each position of its first input along all other axes than `axes`. Those must
/// be static, and so must its other inputs.
Refs apply_along(const Call& call, const Shape& axes);
bool are_static_along(const Symbolic& tensor, const Shape& axes);

/// A Concat.
Ref joined(const Refs& parts, int64_t axis, PaddedGraph& padded);

}  // namespace octavo::passes::bounds
