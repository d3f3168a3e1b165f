#include "compare/detection_loss.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tasks/batching.h"

namespace octavo::comparison {
namespace {

// An object that is shown costs its score if `others` lack it. Otherwise it costs the change in its score,
// and a share for its box that is whole at an overlap of a half, as in mAP. Confident objects weigh more.
double error_of_missing(const tasks::Detections& objects, const tasks::Detections& others) {
  constexpr double kLeastOverlap = 0.5;
  double total = 0;
  for (const tasks::Detection& object : objects) {
    if (object.score <= tasks::kShownScore) continue;
    double least = object.score;
    for (const tasks::Detection& other : others) {
      if (other.category != object.category) continue;
      const double doubt = object.score - other.score;
      const double shift = object.score * (1 - overlap_of(object.box, other.box)) / (1 - kLeastOverlap);
      least = std::min(least, std::hypot(doubt, shift));
    }
    total += object.score * least;
  }
  return total;
}

}  // namespace

std::optional<DetectionLoss> DetectionLoss::find(const Graph& float_model, std::vector<std::string> outputs,
                                                 const data::Dataset& samples,
                                                 std::span<const data::Batch> batches,
                                                 std::span<const NamedTensors> expected) try {
  DetectionLoss loss(float_model, std::move(outputs), samples);
  for (size_t i = 0; i < batches.size(); ++i) {
    for (int64_t sample = 0; sample < batches[i].count; ++sample) {
      const tasks::ScoredSample scored = loss.scored(batches[i], sample, expected[i], expected[i]);
      if (!loss.layout_) loss.layout_ = tasks::DetectionLayout::find(scored);
      if (!loss.layout_) return std::nullopt;
      loss.scale_ += error_of_missing(loss.objects_.emplace_back(loss.read(scored)), {});
    }
  }
  loss.scale_ /= static_cast<double>(loss.objects_.size());
  return loss.scale_ > 0 ? std::optional(std::move(loss)) : std::nullopt;
} catch (const Error& error) {
  // The outputs only looked like a detector's.
  if (error.kind() != Error::Kind::BadInput) throw;
  return std::nullopt;
}

tasks::ScoredSample DetectionLoss::scored(const data::Batch& batch, int64_t sample,
                                          const NamedTensors& actual, const NamedTensors& expected) const {
  tasks::ScoredSample result = tasks::sample_of(*samples_, batch, sample);
  result.notes = &notes_;
  for (const std::string& name : outputs_) {
    result.outputs.push_back({name, tasks::part_of(actual.at(name), batch, sample, 1),
                              tasks::part_of(expected.at(name), batch, sample, 1)});
  }
  return result;
}

// Far fainter boxes than are shown, so that one whose score slips under that line is not taken for lost.
tasks::Detections DetectionLoss::read(const tasks::ScoredSample& sample) const {
  constexpr double kFaintScore = tasks::kShownScore / 4;
  constexpr size_t kMostCandidates = 1000;
  return layout_.value().read(sample, &tasks::SampleOutput::actual,
                              {.min_candidate_score = kFaintScore,
                               .min_oriented_score = kFaintScore,
                               .max_candidates = kMostCandidates});
}

double DetectionLoss::of(const data::Batch& batch, int64_t sample, const NamedTensors& actual,
                         const NamedTensors& expected) const {
  const tasks::Detections found = read(scored(batch, sample, actual, expected));
  const tasks::Detections& objects = objects_.at(batch.first + sample);
  return (error_of_missing(objects, found) + error_of_missing(found, objects)) / 2 / scale_;
}

}  // namespace octavo::comparison
