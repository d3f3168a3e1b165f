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
/// Where a `computed` Pad adds what ONNX's SAME_UPPER would, the Conv says so in place of the amounts.
/// TensorFlow's padding then gives one graph at every size, which a journal can replay.
void fold_padding(Graph& graph, const TensorNames& kept, const TensorNames& computed);

/// The results of the Pads whose amounts are not constants, in a graph that has not been specialised.
TensorNames computed_paddings(const Graph& graph);

}  // namespace octavo::compiler
