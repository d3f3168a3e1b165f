#include "tasks/detector_watch.h"

#include <algorithm>

#include "base/error.h"
#include "tasks/batching.h"
#include "tasks/detections.h"

namespace octavo::tasks {
namespace {

// Nothing if the outputs are no detector's.
std::optional<double> best_score_in(const ScoredSample& sample) try {
  const std::optional<DetectionLayout> layout = DetectionLayout::find(sample);
  if (!layout) return std::nullopt;
  const std::vector<Detection> found = layout->read(sample, &SampleOutput::actual);
  return found.empty() ? 0 : found[0].score;
} catch (const Error& error) {
  // The outputs only looked like a detector's, and nobody asked for boxes.
  if (error.kind() != Error::Kind::BadInput) throw;
  return std::nullopt;
}

}  // namespace

void DetectorWatch::add(const data::Dataset& dataset, const data::Batch& batch, const NamedTensors& outputs) {
  for (int64_t i = 0; i < batch.count && !is_cleared_; ++i) {
    ScoredSample sample = sample_of(dataset, batch, i);
    for (const auto& [name, tensor] : outputs) sample.outputs.push_back({name, part_of(tensor, batch, i, 1)});
    const std::optional<double> score = best_score_in(sample);
    is_cleared_ = !score || !(*score < kShownScore);
    best_score_ = std::max(best_score_, score.value_or(0));
  }
}

}  // namespace octavo::tasks
