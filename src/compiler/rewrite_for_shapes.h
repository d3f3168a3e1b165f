#pragma once

#include "compiler/compile.h"
#include "passes/near_miss.h"

namespace octavo::compiler {

/// The first half of compile(): the graph that is then fused, whose tensors give a Program's values their
/// names.
Graph rewrite_for_shapes(Graph graph, const NamedShapes& inputs, const TensorNames& kept = {},
                         const passes::PaddingBudget& budget = passes::PaddingBudget::of_host(),
                         passes::NearMisses* misses = nullptr);

/// The second half.
Compiled split_and_fuse(Graph graph, const ops::TypeMap& types, const TensorNames& kept,
                        const passes::NearMisses& misses);

}  // namespace octavo::compiler
