#pragma once

#include "support/graph_builder.h"

namespace octavo::test {

/// One node, whose float inputs are all differentiated.
struct GradientCase {
  /// A shape stands for a random input, a tensor for a constant, and an absent tensor for an input left out.
  using Input = std::variant<Shape, Tensor>;

  std::string op;
  std::vector<Input> inputs;
  Attributes attributes;
  bool needs_positive_inputs = false;
  size_t outputs = 1;
};

/// Every operator that has a gradient, in each of its forms.
std::vector<GradientCase> gradient_cases();

}  // namespace octavo::test
