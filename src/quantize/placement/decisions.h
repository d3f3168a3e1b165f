#pragma once

#include "graph/index.h"
#include "ops/infer.h"

namespace octavo::quantization {

/// The indices and flags that rounding can change, and that pick from other tensors or size them.
/// compare/decisions.h says what becomes of them. `types` may be those at one shape.
std::vector<Port> find_decisions(const Graph& model, const ops::TypeMap& types);

/// The tensors that a change in any product can reach, where the `decisions` are given.
NameSet rounded_tensors(const Graph& model, std::span<const Port> decisions);

/// Adds `tensor` to `behind`, with all whose values go into it where the `decisions` are given.
void add_tensors_behind(const GraphIndex& model, std::span<const Port> decisions, const std::string& tensor,
                        NameSet& behind);

}  // namespace octavo::quantization
