#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "data/labels/annotations.h"
#include "octavo/predict.h"
#include "runtime/candidates.h"

namespace octavo::tasks {

struct Detection {
  /// In the pixels of the model's input, as all positions here are.
  data::Box box;
  int64_t category = 0;
  double score = 0;
  /// Of the output that it came from.
  int64_t row = 0;
};
using Detections = std::vector<Detection>;

/// The score from which YOLO's tools show a box.
inline constexpr double kShownScore = 0.25;

/// Which detections are kept. The defaults are those with which `eval` scores.
struct DetectionFilter {
  /// Checks the values.
  static DetectionFilter of(const Thresholds& thresholds);

  double least_candidate_score(bool is_oriented) const {
    return is_oriented ? min_oriented_score : min_candidate_score;
  }

  /// What a score must exceed: among the few detections that a model chose itself, among YOLO's thousands of
  /// candidates, and for oriented boxes.
  double min_score = -std::numeric_limits<double>::infinity(), min_candidate_score = 0.001,
         min_oriented_score = 0.001;
  double nms_iou = 0.45;
  size_t max_detections = 100;
  /// The best that go into suppression.
  size_t max_candidates = SIZE_MAX;
  /// Whether a candidate counts for each class that scores enough, and not only for its best.
  bool is_multi_label = false;
  /// Whether upright boxes and keypoints are held within the original picture.
  bool clips = false;
};

/// Sorts by falling score, and drops those that are not finite.
void keep_best_first(Detections& found, size_t most);

/// Greedy non-maximum suppression within each class.
Detections suppress_overlaps(Detections candidates, const DetectionFilter& filter);

/// Suppression as Ultralytics does it for oriented boxes. The overlap is ProbIoU, and
/// a candidate hides worse ones even if it is hidden itself.
Detections suppress_oriented(Detections candidates,
                             const std::function<runtime::TurnedBox(int64_t row)>& box_of,
                             const DetectionFilter& filter);

}  // namespace octavo::tasks
