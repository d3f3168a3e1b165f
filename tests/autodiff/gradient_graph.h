#pragma once

#include "autodiff/differentiate.h"

namespace octavo::test {

/// The gradients of the sum of a graph's first output times `weights`.
struct GradientGraph {
  GradientGraph(Graph forward, const autodiff::Names& parameters, const Tensor& weights);

  /// Its outputs are the first of `forward`, and the gradients.
  Graph graph;
  autodiff::Gradients gradients;
};

}  // namespace octavo::test
