#pragma once

#include "ops/registry.h"

namespace octavo::ops {

/// Whether the node is a convolution, a matrix product or the like.
inline bool is_product(const Node& node) { return operator_of(node).role == Role::Product; }

}  // namespace octavo::ops
