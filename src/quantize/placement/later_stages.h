#pragma once

#include "graph/graph.h"
#include "ops/infer.h"

namespace octavo::quantization {

/// For a model with products behind a shape that depends on the data, and which is given its `decisions`:
/// adds its float outputs to `judged`, and the tensors in which a stage hands its work on to a decision or
/// to a Loop. Returns the outputs of maps that such a Loop makes, which the verdict does not need.
std::vector<std::string> judge_later_stages(const Graph& model, const ops::TypeMap& types,
                                            std::span<const Port> decisions,
                                            std::vector<std::string>& judged);

}  // namespace octavo::quantization
