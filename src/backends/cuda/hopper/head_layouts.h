#pragma once

#include <array>
#include <optional>

#include "backends/cuda/hopper/tensor_map.h"
#include "ir/layer.h"

namespace octavo::cuda {

/// Of the queries, the keys and the values.
using HeadLayouts = std::array<HeadLayout, 3>;

/// Nothing unless the copy engine can address all three: evenly spaced, on multiples of 16 bytes.
std::optional<HeadLayouts> head_layouts(const ir::AttentionLayer& layer);

}  // namespace octavo::cuda
