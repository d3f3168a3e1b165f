#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "calibrate/histogram.h"

namespace octavo::calibrate {

/// How much is recorded. Each level includes those before it.
enum class Detail : int32_t {
  /// Each channel's least and greatest value, and its sum.
  Extremes,
  /// A fine histogram of the whole tensor.
  Histogram,
  /// A coarse one of each channel, from which the effect of any per-channel scale and offset follows.
  ChannelHistograms,
};

/// Whole samples of a float tensor, as a matrix with the channels in its columns.
struct Rows {
  const float* data = nullptr;
  int64_t samples = 1;
  int64_t rows_per_sample = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
};

struct ChannelStatistics {
  float min;
  float max;
  /// In units of 2^-40. Each sample's sum is rounded to that, so that totals do not depend on order.
  __int128 sum = 0;
  Histogram histogram;
};

/// What has been seen of one tensor. Its size does not depend on how much that was.
struct TensorStatistics {
  static constexpr int64_t kTensorBins = 4096;
  static constexpr int64_t kChannelBins = 64;

  /// With one channel, rows of any width are taken as that channel.
  TensorStatistics(int64_t channel_count, Detail detail);

  /// Refuses values that are not finite.
  void add(const Rows& rows);
  void merge(const TensorStatistics& other);

  float min() const;
  float max() const;
  double mean(size_t channel) const;

  Detail detail;
  uint64_t values_per_channel = 0;
  /// Exact zeros, which are also in the histogram.
  uint64_t zeros = 0;
  std::vector<ChannelStatistics> channels;
  Histogram histogram;
};

struct Statistics {
  /// Of the float model, so that a file is not used for another.
  uint64_t model_hash = 0;
  uint64_t samples = 0;
  std::map<std::string, TensorStatistics> tensors;

  /// Gives exactly what one run over both sets of samples would have. Refuses statistics of another model.
  void merge(const Statistics& other);
};

}  // namespace octavo::calibrate
