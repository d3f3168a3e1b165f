// Leave-one-out: had the sample that set a channel's range been left out, the range would have ended at the
// next sample's extreme, and the first would have been clipped. Summed over the channels, that foretells what
// a new sample loses. It matters in small feature maps and pooled rows, where a channel has seen few values.

#include "quantize/recovery/headroom.h"

#include <algorithm>
#include <cmath>

#include "quantize/recovery/smoothing.h"

namespace octavo::quantization {
namespace {

// One side of a channel, in units of the channel's size.
struct Side {
  // How far the extreme sample goes, and how far the bytes would have reached without it.
  double reach, room;
};

bool is_floor(const calibrate::TensorStatistics& statistics, size_t channel, float base) {
  return base == statistics.channels[channel].min;
}

}  // namespace

float least_headroom(const calibrate::TensorStatistics& statistics) {
  return 1 + 4 / std::sqrt(static_cast<float>(statistics.values_per_channel));
}

float headroom_for(const calibrate::TensorStatistics& statistics, const calibrate::TensorSample& sample,
                   const FittedMap& map) {
  // Rounding errors cancel on the way to the outputs, and clipping takes from just the values that matter. On
  // EfficientNet-B0 and MobileNetV3-L, any weight from 10 to 300 is within 0.7 dB of the best.
  constexpr double kClippingWeight = 30;
  constexpr int kStepsAnOctave = 8, kOctaves = 2;
  const float least = least_headroom(statistics);
  if (sample.samples() < 2) return least;

  std::vector<float> sizes(map.base.size());
  for (size_t c = 0; c < sizes.size(); ++c) sizes[c] = sample.high(c).first - sample.low(c).first;
  const float least_size = floor_of(sizes);
  std::vector<Side> sides;
  double rounding = 0;
  for (size_t c = 0; c < sizes.size(); ++c) {
    const double size = std::max(sizes[c], least_size), base = map.base[c], factor = map.factor[c];
    const auto [low, high] = std::pair(sample.low(c), sample.high(c));
    const auto extent = [&](double from, double to) {
      return std::max({to - base, base - from, double{least_size}});
    };
    const double shrunk =
        std::pow(extent(low.second, high.second) / extent(low.first, high.first), map.strength);
    const bool has_floor = is_floor(statistics, c, map.base[c]);
    const double centre = has_floor ? statistics.mean(c) : base;
    const double bottom = (has_floor ? low.second : base) + shrunk * map.low / factor;
    sides.push_back({(centre - low.first) / size, std::max(centre - bottom, 0.0) / size});
    sides.push_back(
        {(high.first - centre) / size, std::max(base + shrunk * map.high / factor - centre, 0.0) / size});
    rounding += std::pow((map.high - map.low) / 255 / factor / size, 2) / 12;
  }
  rounding *= static_cast<double>(statistics.values_per_channel);

  double best = 1, least_error = INFINITY;
  for (int step = 0; step <= kStepsAnOctave * kOctaves; ++step) {
    const double headroom = std::exp2(static_cast<double>(step) / kStepsAnOctave);
    double error = rounding * headroom * headroom;
    for (const Side& side : sides)
      error += kClippingWeight * std::pow(std::max(side.reach - headroom * side.room, 0.0), 2);
    if (error < least_error) {
      least_error = error;
      best = headroom;
    }
  }
  return std::max(static_cast<float>(best), least);
}

// No channel is expected below the tensor's least value, which is that of its activation.
void lower_bases(const calibrate::TensorStatistics& statistics, float headroom, std::span<float> base) {
  const double floor = statistics.min();
  for (size_t c = 0; c < base.size(); ++c) {
    if (is_floor(statistics, c, base[c]))
      base[c] =
          static_cast<float>(std::max(floor, base[c] - (headroom - 1) * (statistics.mean(c) - base[c])));
  }
}

}  // namespace octavo::quantization
