#pragma once

#include "tasks/detections.h"

namespace octavo::tasks {

/// The detections in a sample's `actual` outputs, with their keypoints, masks or angles, in the pixels of the
/// original picture. They have no names yet.
std::vector<DetectedObject> objects_in(const ScoredSample& sample, const DetectionLayout& layout,
                                       const DetectionFilter& filter);

/// What a device's suppression left of one picture's candidates.
struct KeptRows {
  runtime::CandidateLayout layout;
  /// As runtime::Suppression gives them.
  Tensor rows;
  /// For instance masks.
  Tensor prototypes;
};

std::vector<DetectedObject> objects_in(const KeptRows& kept, const data::Frame& frame,
                                       const RowExtras& extras, bool clips);

}  // namespace octavo::tasks
