#include "quantize/recovery/channel_extents.h"

#include <algorithm>
#include <cmath>

namespace octavo::quantization {
namespace {

// Whether a handful of values lie beyond half of the extent, with a gap below them. A tail that thins out
// steadily has more values between a quarter and a half than beyond.
bool owes_extent_to_spikes(const calibrate::Histogram& histogram, uint64_t values, float base, float extent) {
  constexpr uint64_t kHandful = 16;
  const double width = histogram.bin_width();
  if (8 * width > extent) return false;
  uint64_t spikes = 0, in_gap = 0;
  for (int64_t bin = 0; bin < std::ssize(histogram.counts); ++bin) {
    const double distance =
        std::abs((static_cast<double>(bin - histogram.bins_per_sign()) + 0.5) * width - base);
    if (4 * distance > extent) (2 * distance > extent ? spikes : in_gap) += histogram.counts[bin];
  }
  return spikes <= std::min(kHandful, values / 4) && 2 * in_gap < spikes;
}

}  // namespace

// Where most channels owe their extents to a few spikes, chance decided which got the large ones and which
// got none. Smoothing would stretch the lucky channels and clip their next spike, so all share the largest.
std::vector<float> channel_extents(const calibrate::TensorStatistics& statistics,
                                   std::span<const float> base) {
  std::vector<float> extents(base.size());
  size_t spiky = 0;
  float largest_spike = 0;
  for (size_t c = 0; c < base.size(); ++c) {
    const calibrate::ChannelStatistics& channel = statistics.channels[c];
    extents[c] = std::max(channel.max - base[c], base[c] - channel.min);
    if (!owes_extent_to_spikes(channel.histogram, statistics.values_per_channel, base[c], extents[c]))
      continue;
    ++spiky;
    largest_spike = std::max(largest_spike, extents[c]);
  }
  if (2 * spiky <= extents.size()) return extents;
  for (float& extent : extents) extent = std::max(extent, largest_spike);
  return extents;
}

}  // namespace octavo::quantization
