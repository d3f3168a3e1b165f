#pragma once

#include "passes/rewrite.h"

namespace octavo::passes {

/// Replaces a node whose results are known with those.
Outcome fold_constant(const Node& node, Sweep& sweep);
/// Removes a node that returns its input: Identity, Dropout, a Cast or a Reshape that changes nothing.
Outcome drop_identity(const Node& node, Sweep& sweep);
/// Replaces an If whose condition is known with the branch that it takes.
Outcome inline_branch(const Node& node, Sweep& sweep);
/// Replaces a Loop whose number of iterations is known with that many copies of its body.
Outcome unroll_loop(const Node& node, Sweep& sweep);
/// Gives the bodies of an If or a Loop the constants that they capture, so that they compile with them.
Outcome enclose_constants(const Node& node, Sweep& sweep);
/// Folds the BatchNormalization and per-channel arithmetic after a Conv, ConvTranspose or Gemm into it.
Outcome fold_affine(const Node& node, Sweep& sweep);
/// Folds a Pad with zeros into the Conv that reads it.
Outcome fold_pad(const Node& node, Sweep& sweep);
/// Writes an Einsum that is a matrix product as a MatMul between Transposes.
Outcome einsum_as_matmul(const Node& node, Sweep& sweep);
/// Transposes or reshapes a quantized constant ahead of its DequantizeLinear.
Outcome move_through_dequantize(const Node& node, Sweep& sweep);
/// Gives a Conv, ConvTranspose or Gemm whose bias no epilogue can add an Add of its own.
Outcome separate_bias(const Node& node, Sweep& sweep);
/// Makes a 3-D convolution with static shapes a copy of its slices and a 2-D convolution.
Outcome unfold_depth(const Node& node, Sweep& sweep);
/// Makes a ScatterND that fills a box, as exporters write `x[:, 2:4] = y`, Concats of the updates and of
/// Slices of the rest. It needs static shapes.
Outcome assign_slice(const Node& node, Sweep& sweep);
/// Whether the node only spells out indices for such a ScatterND, which then needs none.
bool indexes_assigned_slice(const Node& expand, const Sweep& sweep);
/// Makes a quantized product whose weights are asymmetric two whose weights are symmetric.
Outcome centre_weights(const Node& node, Sweep& sweep);
/// Removes a node that repeats an earlier one.
Outcome merge_duplicate(const Node& node, Sweep& sweep);

}  // namespace octavo::passes
