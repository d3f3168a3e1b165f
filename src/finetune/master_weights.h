#pragma once

#include "compare/rewritten.h"
#include "graph/index.h"

namespace octavo::finetuning {

/// Finds the float weights that a Q/DQ model's INT8 weights were rounded from. Training that starts from the
/// INT8 values alone would have to move each weight half a step before anything changed.
class MasterWeights {
 public:
  MasterWeights(const GraphIndex& model, const Graph& float_model);

  /// Moves `steps`, the whole numbers that `dequantize` scales, towards the float weights, but so that they
  /// still round to the same.
  Tensor refine(const Node& dequantize, Tensor steps) const;
  /// Whether the tensor is the result of a node that smooths or centres another.
  bool is_map(const std::string& tensor) const;
  /// Whether a map has moved the zeros of a ReLU or of padding onto another point of the grid. Another scale
  /// would move them all off it.
  bool has_shifted_zeros(const std::string& tensor) const;

 private:
  std::vector<float> factors_of(const std::string& tensor, int64_t channels) const;
  std::vector<float> input_factors(const Node& layer, int64_t channels) const;
  std::vector<float> output_factors(const Node& layer, int64_t channels) const;

  const GraphIndex& model_;
  const Graph& float_model_;
  std::map<std::string, comparison::RewrittenTensor> rewritten_;
};

}  // namespace octavo::finetuning
