#pragma once

#include "compiler/graph_facts.h"

namespace octavo::compiler {

/// Ends the name of a tensor that fold_padding has left without its border.
inline constexpr std::string_view kUnpadded = "/unpadded";

/// A centred convolution is written Pad, affine, Q, DQ, Conv, because its border must hold the shifted zero
/// p. This makes it affine, Q, DQ, Sub(p), padded Conv, with p's share in the bias. The result is the same,
/// the producer can absorb the Q, and the lowering turns the Sub into the border correction.
/// If p is the least byte in every channel, as after a ReLU, the Q becomes unsigned, so that p is stored
/// as 0 and needs no correction.
/// A Pad stays if a tensor that has its border is kept.
void fold_padding(Graph& graph, const TensorNames& kept);

}  // namespace octavo::compiler
