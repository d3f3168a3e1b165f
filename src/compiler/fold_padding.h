#pragma once

#include "graph/graph.h"

namespace octavo::compiler {

/// A centred convolution is written Pad, affine, Q, DQ, Conv, because its border must hold the shifted zero
/// p. This makes it affine, Q, DQ, Sub(p), padded Conv, with p's share in the bias. The result is the same,
/// the producer can absorb the Q, and the lowering turns the Sub into the border correction.
void fold_padding(Graph& graph);

}  // namespace octavo::compiler
