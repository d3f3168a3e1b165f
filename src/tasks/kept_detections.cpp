#include "tasks/kept_detections.h"

#include <algorithm>

namespace octavo::tasks {

void count_kept_detections(const Detections& found, const Detections& expected, RatioMeter& kept) {
  constexpr double kLeastOverlap = 0.7;
  double confident = 0, matched = 0;
  for (const Detection& object : expected) {
    if (object.score <= kConfidentScore) continue;
    ++confident;
    matched += std::ranges::any_of(found, [&](const Detection& one) {
      return one.category == object.category && one.score > kShownScore &&
             overlap_of(one.box, object.box) > kLeastOverlap;
    });
  }
  kept.add(matched, confident);
}

}  // namespace octavo::tasks
