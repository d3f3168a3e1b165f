#include "compiler/graph_facts.h"

#include <algorithm>
#include <array>

#include "ops/evaluate.h"
#include "ops/weight_memo.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::compiler {

bool GraphFacts::is_real(const std::string& tensor) const {
  const ops::TensorType& known = types_->at(tensor);
  return known.type == DType::Float32 && known.rank() > 0 && element_count(known.shape) > 0;
}

bool GraphFacts::is_constant(const std::string& tensor) const {
  if (graph().constant(tensor)) return true;
  const Node* dequantize = producer(tensor, kDequantize);
  return dequantize && std::ranges::all_of(dequantize->inputs, [&](const std::string& input) {
           return input.empty() || graph().constant(input);
         });
}

const Tensor* GraphFacts::constant(const std::string& tensor) const {
  if (const Tensor* found = graph().constant(tensor); found || !is_constant(tensor)) {
    if (found && sweep_) sweep_->note(tensor, passes::kElements);
    return found;
  }
  Tensor& result = dequantized_[tensor];
  if (!result) {
    const Node& dequantize = *producer(tensor);
    std::vector<Tensor> inputs;
    inputs.reserve(dequantize.inputs.size());
    for (const std::string& input : dequantize.inputs)
      inputs.push_back(input.empty() ? Tensor() : *graph().constant(input));
    const auto form = std::to_array({dequantize.integer("axis", 1), dequantize.integer("block_size", 0)});
    result = *ops::remembered("dequantized", hash_bytes(std::as_bytes(std::span(form))), inputs,
                              [&] { return ops::evaluate(dequantize, inputs).at(0); });
  }
  return &result;
}

const Node* GraphFacts::foldable_dequantize(const std::string& tensor) const {
  const Node* node = producer(tensor, kDequantize);
  const bool foldable = node && is_real(tensor) && is_8_bit(type(node->inputs[0])) && !is_constant(tensor) &&
                        tensor_scale_of(*node, graph());
  return foldable ? node : nullptr;
}

bool GraphFacts::is_read_through(const std::string& tensor) const {
  return producer(tensor, kDequantize) && (is_constant(tensor) || foldable_dequantize(tensor));
}

int64_t GraphFacts::wanted_axis(const std::string& tensor, int depth) const {
  // A few consumers are enough for a guess, and keep the search short on any graph.
  const auto readers = consumers(tensor);
  for (const Node* node : readers.first(std::min<size_t>(readers.size(), 3))) {
    if (node->op.starts_with("Conv") || node->op.ends_with("Pool")) return node->inputs[0] == tensor ? 1 : -1;
    if (node->op == "MatMul" || node->op == "Gemm") return rank(tensor) - 1;
    if (depth == 0 || !node->has_output(0) || shape(node->outputs[0]) != shape(tensor)) continue;
    if (const int64_t axis = wanted_axis(node->outputs[0], depth - 1); axis >= 0) return axis;
  }
  return -1;
}

}  // namespace octavo::compiler
