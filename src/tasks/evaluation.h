#pragma once

#include <functional>

#include "engine/context.h"
#include "tasks/batching.h"
#include "tasks/output_meter.h"
#include "tasks/remembered_outputs.h"
#include "tasks/task_meter.h"

namespace octavo::tasks {

/// Accumulates an Evaluation over batches.
class EvaluationMeter {
 public:
  /// `outputs` are the model's, in order. `dataset` gives the labels, if it has any.
  EvaluationMeter(const Graph& model, std::vector<Port> outputs, const data::Dataset& dataset)
      : padding_(model), outputs_(std::move(outputs)), dataset_(&dataset) {}

  /// `expected` is empty if there is no reference.
  void add(const data::Batch& batch, const NamedTensors& actual, const NamedTensors& expected);
  Evaluation result() const;

 private:
  std::optional<int64_t> label_for(int64_t sample, const Tensor& output);

  PaddedTokens padding_;
  std::vector<Port> outputs_;
  const data::Dataset* dataset_;
  std::optional<int64_t> named_classes_;
  std::map<std::string, OutputMeter> meters_;
  int64_t samples_ = 0;
};

/// What to measure besides each output's error.
struct Scoring {
  std::vector<Metric> metrics;
  /// If not empty, only these outputs have their error measured.
  std::vector<std::string> compared;
  /// If not empty, the user's model has only these outputs, and the others were added to be compared.
  std::vector<std::string> real;
  /// The model's inputs that are no sample's, but outputs of the reference.
  std::vector<std::string> fed;
  /// As TaskMeters has it.
  bool scores_any_shapes = false;
};

/// Runs `model`, and `reference` if there is one, over every sample once. `visit` sees each batch with the
/// outputs of the reference. `remembered` holds those from one call to the next.
Evaluation evaluate_on(const std::shared_ptr<const data::Dataset>& dataset, int64_t batch_size,
                       engine::Context& model, engine::Context* reference,
                       const std::function<void(const data::Batch&, const NamedTensors&)>& visit = {},
                       const Scoring& scoring = {}, RememberedOutputs* remembered = nullptr);

/// A warning for each score against labels that is about 0: the reference's, or without one the model's own.
std::vector<std::string> doubts_about(const Evaluation& evaluation);

}  // namespace octavo::tasks
