#pragma once

#include "tasks/class_map.h"
#include "tasks/objects.h"

namespace octavo::tasks {

/// Turns one picture's outputs into its answer, on any thread.
class AnswerReader {
 public:
  /// Learns from the first picture what the outputs mean, and refuses a task or names that they do not suit.
  AnswerReader(const ScoredSample& first, const PredictOptions& options);

  void read(const ScoredSample& sample, Prediction& answer) const;
  void read(const KeptRows& kept, const data::Frame& frame, Prediction& answer) const;

  Task task() const { return task_; }
  const DetectionFilter& filter() const { return filter_; }
  /// For the task Boxes.
  const DetectionLayout& detections() const { return detections_.value(); }

 private:
  /// Each returns false if the outputs do not suit its task, unless that was asked for, which it refuses.
  bool learn_boxes(const ScoredSample& first, bool is_asked);
  bool learn_classes(const ScoredSample& first, bool is_asked);
  bool learn_mask(const ScoredSample& first, bool is_asked);
  std::vector<DetectedObject> named(std::vector<DetectedObject> objects) const;

  Task task_ = Task::Outputs;
  std::vector<std::string> names_;
  DetectionFilter filter_;
  std::optional<DetectionLayout> detections_;
  std::optional<ClassMapLayout> class_map_;
  /// For the tasks Classes and Mask, the position of the output.
  size_t output_ = 0;
  /// 0 where the outputs do not tell.
  int64_t classes_ = 0;
};

}  // namespace octavo::tasks
