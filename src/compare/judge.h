#pragma once

#include <limits>

#include "tasks/evaluation.h"

namespace octavo::comparison {

struct Score {
  Evaluation evaluation;
  /// Each sample's error at the outputs, relative to their variance.
  std::vector<double> losses;

  double loss() const;
  /// Whether the loss is below `other`'s by more than the standard error of their difference, and by
  /// `margin_db`.
  bool beats(const Score& other, double margin_db = 0) const;
};

/// Holds some samples and the float model's outputs for them, and scores models against those.
class Judge {
 public:
  /// `judged` are the tensors to compare. It keeps as many samples as fit in a fixed amount of memory.
  Judge(std::shared_ptr<const data::Dataset> samples, const Graph& float_model,
        std::vector<std::string> judged, std::shared_ptr<engine::Device> device, int64_t batch_size);

  int64_t size() const { return batches_.back().first + batches_.back().count; }

  /// On the first `most` samples, or the few more that complete a batch.
  Score score(const Graph& model, int64_t most = std::numeric_limits<int64_t>::max());

 private:
  /// Central moments of one output, over all the samples.
  struct Scale {
    double mean = 0, second = 0, fourth = 0;
  };

  void open(Graph model);
  double loss_of(const data::Batch& batch, int64_t sample, const NamedTensors& actual,
                 const NamedTensors& expected) const;

  std::shared_ptr<const data::Dataset> samples_;
  std::vector<std::string> judged_;
  std::shared_ptr<engine::Device> device_;
  /// The last model judged. While it lives, the next one finds the weights that they share already packed.
  std::unique_ptr<engine::Context> context_;
  std::vector<data::Batch> batches_;
  std::vector<NamedTensors> expected_;
  std::map<std::string, Scale> scales_;
};

/// The model with these tensors as its outputs, and all its inputs still there.
Graph with_outputs(Graph model, std::span<const std::string> tensors);

}  // namespace octavo::comparison
