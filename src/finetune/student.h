#pragma once

#include <cmath>

#include "graph/graph.h"

namespace octavo::finetuning {

/// Something that is trained. Its values are about 1 in size whatever it stands for, so that one learning
/// rate suits layers whose weights differ by orders of magnitude, as they do once BatchNormalization is
/// folded.
struct Parameter {
  /// An input of the student.
  std::string name;
  Tensor initial;
  float lowest = -HUGE_VALF, highest = HUGE_VALF;
  /// It is the logarithm of a factor on an activation's scale.
  bool is_scale = false;
};

/// A Q/DQ model whose trained constants are computed from parameters.
class Student {
 public:
  /// `float_model` is prepared. It says where within its rounding step each weight starts.
  Student(Graph model, const Graph& float_model, bool learn_scales);

  /// In FP32, with the parameters as further inputs.
  const Graph& graph() const { return graph_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }

  /// The file's trained constants, for these values of the parameters.
  NamedTensors constants_for(const NamedTensors& values) const;
  /// The file with some constants replaced, and nothing else changed.
  Graph model_with(const NamedTensors& constants) const;

 private:
  class Builder;

  Graph model_;
  Graph graph_;
  std::vector<Parameter> parameters_;
  /// From the parameters to the constants.
  Graph decoder_;
};

}  // namespace octavo::finetuning
