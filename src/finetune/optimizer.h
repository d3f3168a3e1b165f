#pragma once

#include "autodiff/differentiate.h"
#include "finetune/student.h"

namespace octavo::finetuning {

/// The learning rates of one update.
struct Rates {
  double weights = 0, scales = 0;
};

struct Optimizer {
  enum class Kind { Adam, Sgd };
  enum class Schedule { Cosine, Step, Constant };

  Kind kind = Kind::Adam;
  Schedule schedule = Schedule::Cosine;
  /// The peak; 0 if it is to be measured.
  double learning_rate = 0;
  double momentum = 0;
  /// The largest norm of the whole gradient, or 0.
  double clip = 0;
  /// Batches for one update.
  int64_t accumulate = 1;

  /// The rates for an update, counted from 0, with Adam's correction for moments that start at 0.
  Rates rates_at(int64_t step, int64_t steps) const;
  /// A peak rate for a model with that loss and gradient on one batch. Sensitivity differs a hundredfold
  /// between models, so this is Polyak's step: the one that would remove a fixed share of the loss, if that
  /// were linear. `clipped` is the gradient after clipping, and `norm` its norm before.
  double suited_rate(double loss, const NamedTensors& clipped, double norm) const;
};

/// The part of a step that changes the parameters, in place.
struct Update {
  /// Inputs of one element: the rates, and which of the accumulated batches this is.
  std::string rate, scale_rate, batch;
  /// Further inputs, which start at 0 and last from one update to the next.
  autodiff::Names moments;
  /// Those of them that hold the clipped gradient after the first update, but for the scales.
  autodiff::Names first_moments;
  /// The square of the gradient's norm.
  std::string squared_norm;
  /// They must be outputs of the graph.
  autodiff::Names results;
};

/// Parameters that have no gradient stay as they are.
Update write_update(autodiff::Writer& writer, const Optimizer& optimizer,
                    std::span<const Parameter> parameters, const autodiff::Gradients& gradients);

}  // namespace octavo::finetuning
