#pragma once

#include "tasks/ratio_meter.h"
#include "tasks/suppression.h"

namespace octavo::tasks {

/// The score above which a reference's detection counts as an object.
inline constexpr double kConfidentScore = 0.5;

/// Adds one picture: of the reference's confident detections, those that `found` shows too, with the same
/// class and nearly the same box.
void count_kept_detections(const Detections& found, const Detections& expected, RatioMeter& kept);

}  // namespace octavo::tasks
