#pragma once

#include <functional>
#include <optional>

#include "compiler/fuse/epilogue_match.h"
#include "passes/near_miss.h"

namespace octavo::compiler {

/// Nodes that become one layer, or no work at all.
struct Group {
  /// The first gives the layer its name.
  std::vector<const Node*> nodes;
  /// The group is emitted at this node's turn, by when all that it reads exists.
  const Node* position = nullptr;
  /// `layer` comes with its name and nodes filled in.
  std::function<void(ProgramBuilder&, ir::Layer layer)> emit;
  ir::Obstacle obstacle;
};

/// The group of `anchor` and the chain after it.
Group group_with_epilogue(const Node& anchor, const EpilogueMatch& chain,
                          std::function<void(ProgramBuilder&, ir::Layer)> emit);
/// The same for several nodes, the last of which gives the chain its input.
Group group_with_epilogue(std::vector<const Node*> nodes, const EpilogueMatch& chain,
                          std::function<void(ProgramBuilder&, ir::Layer)> emit);

/// A lowering recognises a group that begins at a node, taking no node in `claimed`. It may ask the builder
/// how earlier tensors are stored, but adds layers only when the group is emitted.
using Lowering = std::optional<Group>(const Node& node, const NodeSet& claimed, ProgramBuilder& builder);

Lowering lower_product;
Lowering lower_pool;
Lowering lower_resample;
Lowering lower_pointwise;
Lowering lower_concat;
Lowering lower_norm;
Lowering lower_attention;
Lowering lower_batch_product;
Lowering lower_primitive;

/// Fuses and lays out a graph whose shapes are all static.
ir::Program lower(const GraphFacts& facts, const passes::NearMisses& misses);

}  // namespace octavo::compiler
