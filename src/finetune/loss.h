#pragma once

#include "autodiff/writer.h"

namespace octavo::finetuning {

/// What training brings down. Each output has a target of the same name.
struct Loss {
  enum class Kind {
    /// The power of the error over that of the float model's output, averaged over the outputs.
    Distillation,
    /// The same against a target image, but for its NaN pixels, which the output does not cover.
    Regression,
    /// Against a class index, N x 1.
    CrossEntropy,
  };

  Kind kind = Kind::Distillation;
  std::vector<std::string> outputs;
  /// For cross-entropy: the model ends in a Softmax of its own.
  bool takes_probabilities = false;

  /// The shape of the target for an output.
  Shape target_shape(const Shape& output) const {
    return kind == Kind::CrossEntropy ? Shape{output[0], 1} : output;
  }
  /// Writes the loss of one output for one batch, a tensor of one element.
  std::string write(autodiff::Writer& writer, const std::string& output, const std::string& target) const;
};

/// The same loss over many batches, on the host.
class LossMeter {
 public:
  explicit LossMeter(const Loss& loss) : loss_(loss) {}

  void add(const std::string& name, const Tensor& output, const Tensor& target);
  /// Infinity if it is not a number.
  double value() const;

 private:
  struct Ratio {
    double above = 0, below = 0;
  };

  const Loss& loss_;
  std::map<std::string, Ratio> ratios_;
};

}  // namespace octavo::finetuning
