#pragma once

#include "tasks/detections.h"

namespace octavo::comparison {

/// How far a model's detections lie from the float model's. Nearly all of a detector's output belongs to
/// boxes that are dropped, so the error of the output as a whole can miss the loss of the others. Unlike a
/// count of the detections that are kept, this falls with every small gain, and so can steer a search.
class DetectionLoss {
 public:
  /// Nothing unless the `outputs` of the float model, as `expected` has them for each batch, are a detector's
  /// and show some object. `samples` must outlive it.
  static std::optional<DetectionLoss> find(const Graph& float_model, std::vector<std::string> outputs,
                                           const data::Dataset& samples, std::span<const data::Batch> batches,
                                           std::span<const NamedTensors> expected);

  /// For one sample of those batches. Its mean is 0 for the same detections, and 1 if all are others.
  double of(const data::Batch& batch, int64_t sample, const NamedTensors& actual,
            const NamedTensors& expected) const;

 private:
  DetectionLoss(const Graph& float_model, std::vector<std::string> outputs, const data::Dataset& samples)
      : notes_(float_model.info.metadata), outputs_(std::move(outputs)), samples_(&samples) {}

  tasks::ScoredSample scored(const data::Batch& batch, int64_t sample, const NamedTensors& actual,
                             const NamedTensors& expected) const;
  tasks::Detections read(const tasks::ScoredSample& sample) const;

  tasks::ModelNotes notes_;
  std::vector<std::string> outputs_;
  const data::Dataset* samples_;
  std::optional<tasks::DetectionLayout> layout_;
  /// The float model's, by sample.
  std::vector<tasks::Detections> objects_;
  /// The mean over samples of the error of finding nothing.
  double scale_ = 0;
};

}  // namespace octavo::comparison
