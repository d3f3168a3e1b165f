#pragma once

#include "compiler/graph_facts.h"

namespace octavo::quantization {

/// Adds the float tensors that stand for the outputs of `planned`, from among those of the model. Apart
/// from the model's own `results`, none has its rows in the order that a TopK gave.
void add_judged(const Graph& planned, const ops::TypeMap& types, const compiler::TensorNames& of_model,
                std::span<const Port> results, std::vector<std::string>& judged);

}  // namespace octavo::quantization
