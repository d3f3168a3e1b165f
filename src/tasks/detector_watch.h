#pragma once

#include "tasks/task_meter.h"

namespace octavo::tasks {

/// Notices a model whose outputs are a detector's, and that gives no object in any sample a score of
/// kShownScore.
class DetectorWatch {
 public:
  void add(const data::Dataset& dataset, const data::Batch& batch, const NamedTensors& outputs);
  bool finds_nothing() const { return !is_cleared_; }
  /// While it finds nothing: the highest score so far, or 0.
  double best_score() const { return best_score_; }

 private:
  /// By an object, or by outputs of another kind.
  bool is_cleared_ = false;
  double best_score_ = 0;
};

}  // namespace octavo::tasks
