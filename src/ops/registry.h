#pragma once

#include <span>
#include <string_view>

#include "ops/operator.h"

namespace octavo::ops {

/// Every operator, sorted by name.
std::span<const Operator> all_operators();

/// Null if there is none of that name.
const Operator* find_operator(std::string_view name);

/// The node's operator, which may also be a training primitive. Refuses an unknown one.
const Operator& operator_of(const Node& node);

/// Whether the node commutes with per-tensor quantization: see Role::Movement.
bool only_moves_data(const Node& node);

}  // namespace octavo::ops
