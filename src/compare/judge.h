#pragma once

#include <functional>

#include "compare/detection_loss.h"
#include "compare/head_start.h"
#include "tasks/evaluation.h"

namespace octavo::comparison {

struct Score {
  Evaluation evaluation;
  /// Each sample's squared error at the outputs, relative to their variance.
  std::vector<double> losses;
  /// 2 where `losses` are sizes of errors in place of their squares, so that it is their mean that is
  /// squared.
  int power = 1;

  double loss() const;
  /// Whether the loss is below `other`'s by more than the standard error of their difference, and by
  /// `margin_db`. A score of fewer samples beats nothing.
  bool beats(const Score& other, double margin_db = 0) const;
  /// What the loss would be on all of `other`'s samples, if the two kept their ratio.
  double loss_beside(const Score& other) const;
};

/// Holds some samples and the float model's outputs for them, and scores models against those.
class Judge {
 public:
  /// `judged` are the tensors to compare. It keeps as many samples as fit in a fixed amount of memory.
  /// The models that it scores take the float model's `decisions`.
  Judge(std::shared_ptr<const data::Dataset> samples, const Graph& float_model,
        std::vector<std::string> judged, std::shared_ptr<engine::Device> device, int64_t batch_size,
        std::vector<Port> decisions = {});

  /// From now on a score says how much of the answers is kept, and a detector's loss is largely that of its
  /// detections. `float_model` must outlive the judge, and `metrics` settle what its outputs mean.
  void aim_at_task(const Graph& float_model, std::vector<tasks::Metric> metrics);

  int64_t size() const { return batches_.back().first + batches_.back().count; }

  Score score(const Graph& model);
  /// For the float model with a few layers changed: what comes before those is not run again. It uses the
  /// first `most` samples, or the few more that complete a batch.
  Score score_variant(const Graph& model, int64_t most);
  /// On all the samples, unless it becomes unlikely on the way that the model beats `rival` by `margin_db`.
  Score race(const Graph& model, const Score& rival, double margin_db);

 private:
  /// Central moments of one output, over all the samples.
  struct Scale {
    double mean = 0, second = 0, fourth = 0;
  };

  struct Task {
    const Graph* float_model = nullptr;
    std::vector<tasks::Metric> metrics;
    /// The model's own outputs, as far as they are judged.
    std::vector<std::string> outputs;
  };

  /// `start` is null, or has the batches that it takes to have enough.
  Score score_until(const Graph& model, const HeadStart* start,
                    const std::function<bool(const Score&)>& is_enough);
  double loss_of(const data::Batch& batch, int64_t sample, const NamedTensors& actual,
                 const NamedTensors& expected) const;

  std::shared_ptr<const data::Dataset> samples_;
  std::vector<std::string> judged_;
  std::vector<Port> decisions_;
  std::shared_ptr<engine::Device> device_;
  /// As the models that it scores are run.
  Graph float_model_;
  tasks::PaddedTokens padding_{float_model_};
  /// The last model judged. While it lives, the next one finds the weights that they share already packed.
  std::shared_ptr<engine::Engine> engine_;
  std::vector<data::Batch> batches_;
  /// For each batch, its inputs with the decisions, and the float model's outputs.
  std::vector<NamedTensors> inputs_, expected_;
  std::map<std::string, Scale> scales_;
  std::optional<HeadStart> head_start_;
  std::optional<Task> task_;
  std::optional<DetectionLoss> detection_loss_;
};

/// The model with these tensors as its outputs, followed by its `decisions`, and all its inputs still there.
Graph with_outputs(Graph model, std::span<const std::string> tensors, std::span<const Port> decisions = {});

}  // namespace octavo::comparison
