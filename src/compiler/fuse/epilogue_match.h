#pragma once

#include <cmath>
#include <unordered_set>

#include "compiler/fuse/pointwise_steps.h"
#include "compiler/layout/program_builder.h"

namespace octavo::compiler {

using NodeSet = std::unordered_set<const Node*>;

/// The run of pointwise nodes after a tensor that one epilogue can compute:
///   affine, [Add], [activation], [Add or Mul], affine, then up to two branches of (affine, Q).
struct EpilogueMatch {
  struct Branch {
    std::string tensor;
    Affine affine;
    std::optional<TensorScale> quantization;
  };

  int64_t axis = 0;
  Affine affine{0};
  ir::Combine combine = ir::Combine::None;
  std::string operand;
  ActivationMatch activation;
  std::vector<Branch> outputs;

  std::vector<const Node*> nodes;
  /// The last of `nodes` before the branches, or null. Everything that the epilogue reads exists by then.
  const Node* last_common = nullptr;
  /// Why it ends, if it ends in floats.
  ir::Obstacle obstacle;
};

/// Where a Transpose puts the channels, if it leaves the rows in their order; otherwise -1.
int64_t axis_after_transpose(const Shape& shape, int64_t channel_axis, const Node& node);

/// The longest chain after `tensor`, which the layer itself computes. It takes no node in `claimed`.
EpilogueMatch match_epilogue(const GraphFacts& facts, const NodeSet& claimed, const std::string& tensor,
                             int64_t axis);

/// The longest chain that begins with `first`, which reads `tensor` from memory. Nothing if no chain can.
std::optional<EpilogueMatch> match_pointwise(const GraphFacts& facts, const NodeSet& claimed,
                                             const Node& first, const std::string& tensor, int64_t axis);

/// What a layer's accumulator means: real = affine(accumulator).
struct Accumulator {
  Affine affine;
  double lowest = -INFINITY;
};

/// The accumulator of a layer that only gathers elements of `input`, with channels on `axis`.
Accumulator accumulator_of(const Value& input, float scale, int64_t axis);

/// Defines the chain's outputs, and folds its constants into an epilogue.
ir::Epilogue build_epilogue(ProgramBuilder& builder, const EpilogueMatch& chain, Accumulator accumulator);

}  // namespace octavo::compiler
