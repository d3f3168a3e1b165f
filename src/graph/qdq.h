#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.h"

namespace octavo {

inline constexpr std::string_view kQuantize = "QuantizeLinear";
inline constexpr std::string_view kDequantize = "DequantizeLinear";

/// The constant, per-tensor parameters of a Q or DQ node: real = scale * (stored - zero_point).
struct TensorScale {
  float scale = 1;
  int32_t zero_point = 0;
  /// The zero point's type, or for a Q without one, the type that it writes.
  std::optional<DType> type;

  bool operator==(const TensorScale&) const = default;
};

/// Nothing if the node is no Q or DQ, its parameters are per axis or not constant, its zero point is not
/// 8-bit, or its scale is not finite and above 0.
std::optional<TensorScale> tensor_scale_of(const Node& node, const Graph& graph);

}  // namespace octavo
