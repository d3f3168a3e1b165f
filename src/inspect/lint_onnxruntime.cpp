#include <algorithm>

#include "graph/qdq.h"
#include "inspect/lint_rules.h"
#include "inspect/onnxruntime_kernels.h"
#include "inspect/weight_pairs.h"

// What ONNX Runtime's CPU provider would run in float, or inexactly.

namespace octavo::inspection {
namespace {

constexpr Rule kFloatResult{false, "float-result",
                            "a convolution's result does not go straight to a Q, so it runs in float",
                            "quantize with --target onnxruntime"};
constexpr Rule kSaturation{false, "saturation", "a layer's sums can saturate on an x86 CPU without VNNI",
                           "quantize with --target onnxruntime, or set session.x64quantprecision to 1"};

bool can_saturate(const Node& node, const Tensor& weights) {
  if (weights.type() != DType::Int8 || weights.rank() < 2 || weights.size() == 0) return false;
  const bool outputs_first = node.op == "Conv" || node.integer("transB", 0) != 0;
  const int64_t outputs = weights.dim(outputs_first ? 0 : -1), length = weights.size() / outputs,
                inputs = node.op == "Conv" ? weights.dim(1) : length;
  if (!adds_in_pairs(inputs, outputs / node.integer("group", 1))) return false;
  const int8_t* values = weights.values<int8_t>().data();
  bool found = false;
  for (int64_t k = 0; k < outputs && !found; ++k) {
    const auto weight = [&](int64_t i) { return values[outputs_first ? k * length + i : i * outputs + k]; };
    for_each_pair(inputs, length / inputs, [&](int64_t first, int64_t second) {
      found = found || std::abs(weight(first) + weight(second)) > kLargestPair;
    });
  }
  return found;
}

}  // namespace

std::vector<Finding> lint_for_onnxruntime(const Graph& model) {
  std::vector<Finding> findings;
  Linter linter(model, findings);
  for (const Node& node : model.nodes) {
    const Node* weights = is_linear(node) ? linter.producer(node.inputs[1], kDequantize) : nullptr;
    if (!weights || node.op == "ConvTranspose" || !linter.dequantize_behind(node.inputs[0])) continue;
    const Tensor* stored = model.constant(weights->inputs[0]);
    if (node.op == "Conv" && !fusable_quantize(node, linter)) {
      linter.flag(kFloatResult, node);
    } else if (stored && can_saturate(node, *stored)) {
      linter.flag(kSaturation, node);
    }
  }
  return findings;
}

}  // namespace octavo::inspection
