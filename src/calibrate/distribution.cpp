#include "calibrate/distribution.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace octavo::calibrate {
namespace {

// Adds `count` evenly over [low, high], as steps in `slope`, whose running sum is then the histogram.
void spread(std::vector<double>& slope, double low, double high, double count) {
  const auto last = static_cast<double>(slope.size() - 2);
  const auto first_bin = static_cast<size_t>(std::clamp(low, 0.0, last));
  const auto last_bin = static_cast<size_t>(std::clamp(high, 0.0, last));
  const double each = count / static_cast<double>(last_bin - first_bin + 1);
  slope[first_bin] += each;
  slope[last_bin + 1] -= each;
}

}  // namespace

std::vector<double> Distribution::folded() const {
  const size_t bins = counts.size() / 2;
  std::vector<double> sums(std::min(bins, static_cast<size_t>(std::min(magnitude() / bin_width, 1e9)) + 1));
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = counts[bins + i] + counts[bins - 1 - i];
  return sums;
}

double Distribution::count_beyond(double threshold) const {
  double count = 0;
  for (size_t bin = 0; bin < counts.size(); ++bin)
    count += std::fabs(centre(bin)) > threshold ? counts[bin] : 0;
  return count;
}

double Distribution::root_mean_square() const {
  double squares = 0, total = zeros;
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    squares += counts[bin] * centre(bin) * centre(bin);
    total += counts[bin];
  }
  return total > 0 ? std::sqrt(squares / total) : 0;
}

Distribution distribution_of(const TensorStatistics& statistics) {
  Distribution result{statistics.min(), statistics.max()};
  if (statistics.detail == Detail::Extremes) return result;
  const Histogram& histogram = statistics.histogram;
  result.bin_width = histogram.bin_width();
  result.counts.assign(histogram.counts.begin(), histogram.counts.end());
  result.zeros = static_cast<double>(statistics.zeros);
  result.counts[histogram.bins_per_sign()] -= result.zeros;
  return result;
}

Distribution distribution_of(const TensorStatistics& statistics, std::span<const float> base,
                             std::span<const float> factor) {
  Distribution result{INFINITY, -INFINITY};
  for (size_t c = 0; c < base.size(); ++c) {
    result.min = std::min(result.min, (statistics.channels[c].min - base[c]) * factor[c]);
    result.max = std::max(result.max, (statistics.channels[c].max - base[c]) * factor[c]);
  }
  if (statistics.detail != Detail::ChannelHistograms || result.magnitude() == 0) return result;

  constexpr int64_t kBins = TensorStatistics::kTensorBins;
  result.bin_width = double{result.magnitude()} / kBins;
  std::vector<double> slope(2 * kBins + 1);
  double total = 0;
  for (size_t c = 0; c < base.size(); ++c) {
    const ChannelStatistics& channel = statistics.channels[c];
    const Histogram& histogram = channel.histogram;
    const auto position = [&](int64_t edge) {
      const double value = static_cast<double>(edge - histogram.bins_per_sign()) * histogram.bin_width();
      return (std::clamp<double>(value, channel.min, channel.max) - base[c]) * factor[c] / result.bin_width +
             kBins;
    };
    for (int64_t bin = 0; bin < std::ssize(histogram.counts); ++bin) {
      const auto count = static_cast<double>(histogram.counts[bin]);
      if (count > 0) spread(slope, position(bin), position(bin + 1), count);
      total += count;
    }
  }
  std::partial_sum(slope.begin(), slope.end() - 1, std::back_inserter(result.counts));
  // The running sum leaves rounding dust in bins that are empty.
  for (double& count : result.counts) count = count > total * 1e-15 ? count : 0;
  return result;
}

}  // namespace octavo::calibrate
