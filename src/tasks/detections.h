#pragma once

#include <functional>

#include "tasks/suppression.h"
#include "tasks/task_meter.h"

namespace octavo::tasks {

/// What follows the box and the scores in each of YOLO's rows.
struct RowExtras {
  enum class Kind { None, Keypoints, Mask, Angle };

  Kind kind = Kind::None;
  /// They are the last fields of a row.
  int64_t count = 0;
  /// For Keypoints: x, y and perhaps a score.
  int64_t keypoint_width = 0;
  /// For Mask: the position of the output whose planes the fields weigh.
  size_t prototypes = 0;
};

/// How a detector lays out its outputs.
struct DetectionLayout {
  /// Recognises the layouts of docs/metrics.md by shapes and values.
  static std::optional<DetectionLayout> find(const ScoredSample& sample);
  /// The same, but it refuses any other.
  static DetectionLayout of(const ScoredSample& sample);

  /// The detections in the `actual` or the `expected` outputs, by falling score.
  Detections read(const ScoredSample& sample, Tensor SampleOutput::* side,
                  const DetectionFilter& filter = {}) const;
  /// What labels with these `categories` call a class; -1 if they have no such class.
  int64_t category_id(int64_t index, std::span<const int64_t> categories) const;

  /// Positions among the sample's outputs, the one with the boxes first.
  std::vector<size_t> outputs;
  /// 0 where the outputs do not tell.
  int64_t classes = 0;
  /// Whether its classes count from 0 through the categories, and are not their ids.
  bool counts_classes = false;
  std::function<Detections(std::span<const Tensor>, const data::Frame&, const DetectionFilter&)> decode;
  RowExtras extras;
  /// Whether the last axis of the output with the boxes counts the candidates.
  bool by_column = false;
  /// Where the rows need suppression.
  std::optional<runtime::CandidateLayout> candidates;
};

}  // namespace octavo::tasks
