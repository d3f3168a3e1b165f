#include "tasks/suppression.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"

namespace octavo::tasks {
namespace {

double checked_fraction(double value, std::string_view option) {
  if (!(value >= 0 && value <= 1)) fail_input("{} must be from 0 to 1, not {}", option, value);
  return value;
}

}  // namespace

DetectionFilter DetectionFilter::of(const Thresholds& thresholds) {
  DetectionFilter filter;
  if (thresholds.preset == "ultralytics-val") {
    filter = {.min_score = 0.001,
              .min_oriented_score = 0.01,
              .nms_iou = 0.7,
              .max_detections = 300,
              .max_candidates = 30000,
              .is_multi_label = true};
  } else if (thresholds.preset == "ultralytics-predict") {
    filter = {kShownScore, kShownScore, kShownScore, 0.7, 300, 30000};
  } else if (thresholds.preset != "eval") {
    fail_input("--thresholds '{}' is none of eval, ultralytics-predict and ultralytics-val",
               thresholds.preset);
  }
  filter.clips = thresholds.preset != "eval";
  if (thresholds.min_score)
    filter.min_score = filter.min_candidate_score = filter.min_oriented_score =
        checked_fraction(*thresholds.min_score, "--min-score");
  if (thresholds.nms_iou) filter.nms_iou = checked_fraction(*thresholds.nms_iou, "--nms-iou");
  if (thresholds.max_detections) {
    if (*thresholds.max_detections < 1)
      fail_input("--max-detections must be above 0, not {}", *thresholds.max_detections);
    filter.max_detections = *thresholds.max_detections;
  }
  return filter;
}

void keep_best_first(Detections& found, size_t most) {
  std::erase_if(found, [](const Detection& one) { return !std::isfinite(one.score + one.box.area()); });
  std::ranges::stable_sort(found, std::greater<>(), &Detection::score);
  found.resize(std::min(found.size(), most));
}

Detections suppress_overlaps(Detections candidates, const DetectionFilter& filter) {
  keep_best_first(candidates, filter.max_candidates);
  Detections kept;
  for (const Detection& one : candidates) {
    if (kept.size() == filter.max_detections) break;
    const auto hides = [&](const Detection& better) {
      return better.category == one.category && overlap_of(one.box, better.box) > filter.nms_iou;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(one);
  }
  return kept;
}

Detections suppress_oriented(Detections candidates, const std::function<runtime::TurnedBox(int64_t)>& box_of,
                             const DetectionFilter& filter) {
  keep_best_first(candidates, filter.max_candidates);
  using runtime::Gaussian;
  Detections kept;
  std::map<int64_t, std::vector<Gaussian>> by_class;
  for (const Detection& one : candidates) {
    if (kept.size() == filter.max_detections) break;
    const Gaussian own = Gaussian::of(box_of(one.row));
    std::vector<Gaussian>& better = by_class[one.category];
    if (std::ranges::none_of(better,
                             [&](const Gaussian& other) { return overlap_of(own, other) > filter.nms_iou; }))
      kept.push_back(one);
    better.push_back(own);
  }
  return kept;
}

}  // namespace octavo::tasks
