#pragma once

#include "passes/rewrite.h"

// What the rewrites around attention ask about its projections.

namespace octavo::passes {

/// The constant itself, or the elements behind its DequantizeLinear; null for any other tensor.
const Tensor* stored_constant(const std::string& tensor, const Sweep& sweep);

/// Null unless the shape is static and holds some elements.
const Shape* static_shape(const Sweep& sweep, const std::string& tensor, Aspects aspects = kSizes);

/// Whether it is a MatMul or Gemm of rows with a constant matrix, which may be behind a DequantizeLinear.
bool is_projection(const Node& node, const Sweep& sweep);

/// For a node that treats each row of one input alike and alone, that input's position; otherwise -1. Such
/// are projections, per-tensor Q and DQ, and arithmetic with a constant by channel.
int row_wise_input(const Node& node, const Sweep& sweep);

/// Whether only moves and scalings lie between the tensor and a product of two activations downstream.
bool feeds_attention(const std::string& tensor, const Sweep& sweep);
/// The same upstream.
bool comes_from_attention(const std::string& tensor, const Sweep& sweep);

}  // namespace octavo::passes
