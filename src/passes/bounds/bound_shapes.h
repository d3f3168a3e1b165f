#pragma once

#include "graph/graph.h"

namespace octavo::passes {

/// The most work that one call may do on padded tensors, all of which is wasted if their counts are 0.
struct PaddingBudget {
  int64_t macs, elements;

  /// A few milliseconds at most. Leaving the plan costs a CPU little, so more would not pay.
  static constexpr PaddingBudget of_host() { return {int64_t{1} << 24, int64_t{1} << 22}; }
  /// The same time on a large GPU, where the other way takes a wait, two copies and slow kernels.
  static constexpr PaddingBudget of_gpu() { return {int64_t{1} << 38, int64_t{1} << 31}; }
};

/// Makes static what follows a NonZero or a NonMaxSuppression, in a graph whose inputs are static. A tensor
/// whose shape depends on the data gets a capacity that provably holds it, and its true extents become
/// integers that the graph computes. Results are the same, in the same order.
///
/// A node stays as it is if no bound can be proved, or if the budget is spent. What such a node or the caller
/// reads comes from an ops::kTrim.
void bound_shapes(Graph& graph, const PaddingBudget& budget);

}  // namespace octavo::passes
