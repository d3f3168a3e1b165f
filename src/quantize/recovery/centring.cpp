#include "quantize/recovery/centring.h"

#include <cmath>

#include "base/vector_clones.h"
#include "tensor/rounding.h"

namespace octavo::quantization {
namespace {

// For each channel, the sum of the squared errors, in steps, of rounding to whole steps above `phase`.
OCTAVO_VECTOR_CLONES std::vector<float> rounding_errors(std::span<const float> values,
                                                        std::span<const float> factor, float step,
                                                        float phase) {
  const float inverse = 1 / step;
  std::vector<float> sums(factor.size());
  for (size_t row = 0; row < values.size(); row += sums.size()) {
    for (size_t c = 0; c < sums.size(); ++c) {
      const float steps = values[row + c] * factor[c] * inverse - phase;
      const float error = nearest_integer(steps) - steps;
      sums[c] += error * error;
    }
  }
  return sums;
}

}  // namespace

std::vector<float> channel_bases(const calibrate::TensorStatistics& statistics, bool padded) {
  const size_t channels = statistics.channels.size();
  double below = 0, above = 0;
  for (size_t c = 0; c < channels; ++c) {
    below += statistics.mean(c) - statistics.channels[c].min;
    above += statistics.channels[c].max - statistics.mean(c);
  }
  const bool rises_from_floor = 3 * below < above;
  std::vector<float> bases(channels);
  for (size_t c = 0; c < channels; ++c) {
    const float least = statistics.channels[c].min;
    if (padded && (least > 0 || statistics.channels[c].max < 0)) continue;
    // An exact zero is a ReLU's floor, and stays exact.
    bases[c] = rises_from_floor || least == 0 ? least : static_cast<float>(statistics.mean(c));
  }
  return bases;
}

std::vector<float> grid_phases(const calibrate::TensorSample& sample, std::span<const float> factor,
                               float step, bool padded) {
  // It is odd, so that zero never lies half way between two levels, where runtimes may round it either way.
  constexpr int kPhases = 7;
  // Where values are spread evenly, one row's squared errors at two phases differ by up to this deviation.
  constexpr float kDeviation = 0.144f, kDeviationsOfChance = 3;
  // That of a 3x3 window on a map of 13x13.
  constexpr float kShareOfPaddedTaps = 0.1f;
  const size_t rows = sample.values().size() / factor.size();
  const auto count = static_cast<float>(rows);
  std::vector<float> phases(factor.size()), least = rounding_errors(sample.values(), factor, step, 0);
  for (float& error : least) error -= kDeviationsOfChance * kDeviation * std::sqrt(count);
  for (int i = 1; i < kPhases; ++i) {
    const float phase = std::remainder(static_cast<float>(i) / kPhases, 1.0f);
    const float at_border = padded ? kShareOfPaddedTaps * count * phase * phase : 0;
    const std::vector<float> errors = rounding_errors(sample.values(), factor, step, phase);
    for (size_t c = 0; c < phases.size(); ++c) {
      if (errors[c] + at_border >= least[c]) continue;
      least[c] = errors[c] + at_border;
      phases[c] = phase;
    }
  }
  return phases;
}

}  // namespace octavo::quantization
