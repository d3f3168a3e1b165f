#include "graph/qdq.h"

#include <cmath>

#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo {

std::optional<TensorScale> tensor_scale_of(const Node& node, const Graph& graph) {
  if ((node.op != kQuantize && node.op != kDequantize) || !node.has_input(1)) return std::nullopt;
  const Tensor* scale = graph.constant(node.inputs[1]);
  if (!scale || scale->size() != 1) return std::nullopt;
  TensorScale result{.scale = to_floats(*scale)[0]};
  if (!std::isnormal(result.scale) || result.scale < 0) return std::nullopt;
  if (node.has_input(2)) {
    const Tensor* zero_point = graph.constant(node.inputs[2]);
    if (!zero_point || zero_point->size() != 1 || !is_8_bit(zero_point->type())) return std::nullopt;
    result.zero_point = static_cast<int32_t>(to_integers(*zero_point)[0]);
    result.type = zero_point->type();
  } else if (node.op == kQuantize) {
    constexpr int64_t kOnnxUInt8 = 2, kOnnxInt8 = 3;
    const int64_t code = node.integer("output_dtype", 0);
    if (code != 0 && code != kOnnxUInt8 && code != kOnnxInt8) return std::nullopt;
    result.type = code == kOnnxInt8 ? DType::Int8 : DType::UInt8;
  }
  return result;
}

}  // namespace octavo
