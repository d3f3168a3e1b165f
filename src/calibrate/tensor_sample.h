#pragma once

#include <span>
#include <vector>

#include "calibrate/statistics.h"

namespace octavo::calibrate {

/// What a tensor's histograms cannot tell: some of its exact values, and how much each channel's range owes
/// to a single sample.
class TensorSample {
 public:
  /// One end of a channel's range, and where that end would be without the sample that set it.
  struct End {
    float first, second;
  };

  /// The rows are drawn evenly from `sample_count` samples.
  TensorSample(int64_t channels, int64_t sample_count);

  void add(const Rows& rows);

  int64_t samples() const { return samples_; }
  /// One row after the other, each with a value for every channel.
  std::span<const float> values() const { return values_; }
  /// They are infinite until there have been two samples.
  End low(size_t channel) const { return lows_[channel]; }
  End high(size_t channel) const { return highs_[channel]; }

 private:
  void add_ends(const float* data, int64_t count, int64_t pitch);
  void draw_rows(const float* data, int64_t count, int64_t pitch);

  int64_t sample_count_, samples_ = 0;
  std::vector<End> lows_, highs_;
  std::vector<float> values_;
};

}  // namespace octavo::calibrate
