#pragma once

#include <span>
#include <variant>

#include "passes/near_miss.h"
#include "passes/round.h"

namespace octavo::passes {

/// The nodes do not have the structure that a rewrite looks for.
struct NoMatch {};
using Outcome = std::variant<NoMatch, Declined, Patch>;

struct Rewrite {
  std::string_view name;
  Outcome (*attempt)(const Node& node, Sweep& sweep);
};

/// Tries the rewrites in order at each node, a sweep at a time, until none applies. A patch that would take
/// away a tensor that something else reads is turned down here, so rewrites need not check for that.
/// Returns the near misses of the last sweep, which are those of the graph as it is left.
NearMisses apply_rewrites(Graph& graph, std::span<const Rewrite> rewrites);
/// The same for a limited number of sweeps, and without first dropping unused nodes: a graph to which nothing
/// applies stays as it is.
NearMisses apply_sweeps(Graph& graph, std::span<const Rewrite> rewrites, int most_sweeps);

}  // namespace octavo::passes
