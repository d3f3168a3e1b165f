#pragma once

#include <span>
#include <vector>

#include "calibrate/statistics.h"

namespace octavo::calibrate {

/// What the range methods look at: a histogram laid out as Histogram's is, less the exact zeros, which every
/// range represents without error.
struct Distribution {
  float min = 0;
  float max = 0;
  double bin_width = 1;
  /// Empty if only the extremes are known.
  std::vector<double> counts;
  double zeros = 0;

  float magnitude() const { return max > -min ? max : -min; }
  double centre(size_t bin) const {
    return (static_cast<double>(bin) - static_cast<double>(counts.size()) / 2 + 0.5) * bin_width;
  }
  /// The counts of |x|, from zero up to the bin that holds magnitude().
  std::vector<double> folded() const;
  /// How many values have a greater magnitude, each bin taken at its centre.
  double count_beyond(double threshold) const;
  double root_mean_square() const;
};

Distribution distribution_of(const TensorStatistics& statistics);

/// The distribution of (x - base) * factor, by channel. Values are taken as even within each channel's bins.
Distribution distribution_of(const TensorStatistics& statistics, std::span<const float> base,
                             std::span<const float> factor);

}  // namespace octavo::calibrate
