#include "tasks/kept_choices.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tasks/class_map.h"
#include "tasks/classes.h"
#include "tasks/overlay.h"
#include "tensor/convert.h"

namespace octavo::tasks {
namespace {

// A tenth of the scores' deviation, which is the size of the noise at 20 dB.
double width_of_tie(std::span<const float> scores) {
  const auto count = static_cast<double>(scores.size());
  const double mean = std::accumulate(scores.begin(), scores.end(), 0.0) / count;
  double squares = 0;
  for (const float score : scores) squares += (score - mean) * (score - mean);
  return std::isfinite(squares) ? 0.1 * std::sqrt(squares / count) : 0;
}

}  // namespace

int64_t count_kept_class(const SampleOutput& output, RatioMeter& kept) {
  const std::vector<float> truth = to_floats(output.expected);
  const int64_t wanted = top_classes(truth, 1)[0], chosen = top_classes(to_floats(output.actual), 1)[0];
  kept.add(chosen == wanted || truth[wanted] - truth[chosen] <= width_of_tie(truth), 1);
  return wanted;
}

bool is_binary_mask(const Tensor& plane) {
  constexpr float kSure = 0.9f, kSureLogit = 2.2f;
  const std::vector<float> values = to_floats(plane);
  const auto [least, most] = std::ranges::minmax(values);
  const bool are_probabilities = least >= 0 && most <= 1;
  const int64_t sure = std::ranges::count_if(values, [&](float value) {
    return are_probabilities ? std::max(value, 1 - value) > kSure : std::abs(value) > kSureLogit;
  });
  return (are_probabilities || least < -kSureLogit) && 5 * sure >= 4 * std::ssize(values);
}

void count_kept_pixels(const SampleOutput& output, RatioMeter& kept) {
  const ClassMapLayout layout(output);
  const std::vector<int64_t> wanted = layout.read(output.expected).classes;
  const std::vector<int64_t> chosen = layout.read(output.actual).classes;
  std::vector<int64_t> areas(layout.classes());
  for (const int64_t label : wanted) ++areas[label];
  const int64_t background = std::ranges::max_element(areas) - areas.begin();

  const Tensor planes = as_planes(output.expected, output.channels_last);
  const std::span<const float> truth = planes.values<float>();
  const double tie = width_of_tie(truth);
  const int64_t pixels = std::ssize(wanted);
  double counted = 0, same = 0;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    if (wanted[pixel] == background && chosen[pixel] == background) continue;
    const float lead = planes.dim(0) == 1
                           ? std::abs(truth[pixel] - layout.threshold())
                           : truth[wanted[pixel] * pixels + pixel] - truth[chosen[pixel] * pixels + pixel];
    ++counted;
    same += wanted[pixel] == chosen[pixel] || lead <= tie;
  }
  kept.add(same, counted);
}

}  // namespace octavo::tasks
