#include "calibrate/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/vector_clones.h"

namespace octavo::calibrate {
namespace {

constexpr double kSumUnit = 0x1p-40;

struct SampleSummary {
  std::vector<float> min, max;
  std::vector<double> sum;
};

const float* row_of(const Rows& rows, int64_t sample, int64_t row) {
  return rows.data + (sample * rows.rows_per_sample + row) * rows.pitch;
}

OCTAVO_VECTOR_CLONES SampleSummary summarise(const Rows& rows, int64_t sample) {
  const auto columns = static_cast<size_t>(rows.columns);
  SampleSummary summary{std::vector(columns, INFINITY), std::vector(columns, -INFINITY),
                        std::vector(columns, 0.0)};
  float* __restrict min = summary.min.data();
  float* __restrict max = summary.max.data();
  double* __restrict sum = summary.sum.data();
  for (int64_t row = 0; row < rows.rows_per_sample; ++row) {
    const float* values = row_of(rows, sample, row);
    for (size_t c = 0; c < columns; ++c) {
      min[c] = std::min(min[c], values[c]);
      max[c] = std::max(max[c], values[c]);
      sum[c] += values[c];
    }
  }
  return summary;
}

void add_extremes(TensorStatistics& statistics, const Rows& rows) {
  std::vector<SampleSummary> summaries(rows.samples);
  parallel_for(rows.samples, [&](int64_t sample) { summaries[sample] = summarise(rows, sample); });
  for (const SampleSummary& summary : summaries) {
    for (int64_t c = 0; c < rows.columns; ++c) {
      if (!std::isfinite(summary.sum[c]))
        fail_input("the float model gives it values that are NaN or infinite");
      ChannelStatistics& channel = statistics.channels[c % statistics.channels.size()];
      channel.min = std::min(channel.min, summary.min[c]);
      channel.max = std::max(channel.max, summary.max[c]);
      channel.sum += static_cast<__int128>(std::clamp(summary.sum[c] / kSumUnit, -0x1p90, 0x1p90));
    }
  }
}

// After a ReLU most values hit one bin. Taking turns over several tables keeps those increments independent.
constexpr int32_t kTables = 4;

struct Counts {
  /// By bin, then by table.
  std::vector<uint64_t> slots;
  uint64_t zeros = 0;
};

OCTAVO_VECTOR_CLONES void count_values(std::span<const float> values, float bins_per_unit, Counts& counts) {
  constexpr size_t kRun = 256;
  std::array<int32_t, kRun> slots;
  uint64_t* table = counts.slots.data();
  for (size_t first = 0; first < values.size(); first += kRun) {
    const auto count = static_cast<int32_t>(std::min(kRun, values.size() - first));
    int32_t zeros = 0;
    for (int32_t i = 0; i < count; ++i) {
      const float value = values[first + i];
      slots[i] = Histogram::slot_of(value, bins_per_unit, TensorStatistics::kTensorBins) * kTables +
                 (i & (kTables - 1));
      zeros += value == 0;
    }
#pragma GCC unroll 8
    for (int32_t i = 0; i < count; ++i) ++table[slots[i]];
    counts.zeros += zeros;
  }
}

void add_to_histogram(TensorStatistics& statistics, const Rows& rows) {
  Histogram& histogram = statistics.histogram;
  histogram.make_room(std::max(-statistics.min(), statistics.max()));
  const float bins_per_unit = histogram.bins_per_unit();

  std::vector<Counts> by_thread(thread_count());
  const bool dense = rows.pitch == rows.columns;
  const size_t length = dense ? rows.rows_per_sample * rows.columns : rows.columns;
  parallel_for(rows.samples, [&](int64_t sample, int thread) {
    Counts& counts = by_thread[thread];
    counts.slots.resize(histogram.counts.size() * kTables);
    for (int64_t row = 0; row < (dense ? 1 : rows.rows_per_sample); ++row)
      count_values({row_of(rows, sample, row), length}, bins_per_unit, counts);
  });
  for (const Counts& counts : by_thread) {
    for (size_t i = 0; i < counts.slots.size(); ++i) histogram.counts[i / kTables] += counts.slots[i];
    statistics.zeros += counts.zeros;
  }
}

// The tables of so many channels fit in the first-level cache.
constexpr int64_t kBlock = 32;

OCTAVO_VECTOR_CLONES void count_block(std::span<ChannelStatistics> channels, const Rows& rows,
                                      int64_t first) {
  // The rows of a block lie too far apart for the hardware to fetch them ahead.
  constexpr int64_t kRowsAhead = 8;
  const int64_t count = std::min(kBlock, rows.columns - first),
                all_rows = rows.samples * rows.rows_per_sample;
  std::array<float, kBlock> bins_per_unit{};
  std::array<uint64_t*, kBlock> counts{};
  std::array<int32_t, kBlock> slots{};
  for (int64_t c = 0; c < count; ++c) {
    ChannelStatistics& channel = channels[first + c];
    channel.histogram.make_room(std::max(-channel.min, channel.max));
    bins_per_unit[c] = channel.histogram.bins_per_unit();
    counts[c] = channel.histogram.counts.data();
  }
  for (int64_t row = 0; row < all_rows; ++row) {
    const float* values = row_of(rows, 0, row) + first;
    const float* later = row_of(rows, 0, std::min(row + kRowsAhead, all_rows - 1)) + first;
    __builtin_prefetch(later);
    __builtin_prefetch(later + count - 1);
    for (int64_t c = 0; c < count; ++c)
      slots[c] = Histogram::slot_of(values[c], bins_per_unit[c], TensorStatistics::kChannelBins);
#pragma GCC unroll 8
    for (int64_t c = 0; c < count; ++c) ++counts[c][slots[c]];
  }
}

void add_to_channel_histograms(TensorStatistics& statistics, const Rows& rows) {
  parallel_for(ceil_div(rows.columns, kBlock),
               [&](int64_t block) { count_block(statistics.channels, rows, block * kBlock); });
}

}  // namespace

TensorStatistics::TensorStatistics(int64_t channel_count, Detail detail)
    : detail(channel_count == 1 ? std::min(detail, Detail::Histogram) : detail),
      channels(channel_count, {INFINITY, -INFINITY, 0,
                               Histogram(this->detail == Detail::ChannelHistograms ? kChannelBins : 0)}),
      histogram(detail >= Detail::Histogram ? kTensorBins : 0) {}

void TensorStatistics::add(const Rows& rows) {
  if (channels.size() != 1 && rows.columns != std::ssize(channels))
    fail_internal("it has {} channels, and had {}", rows.columns, channels.size());
  add_extremes(*this, rows);
  values_per_channel += rows.samples * rows.rows_per_sample * rows.columns / channels.size();
  if (detail >= Detail::Histogram) add_to_histogram(*this, rows);
  if (detail == Detail::ChannelHistograms) add_to_channel_histograms(*this, rows);
}

void TensorStatistics::merge(const TensorStatistics& other) {
  if (channels.size() != other.channels.size())
    fail_input("it has {} channels in one and {} in the other", channels.size(), other.channels.size());
  detail = std::min(detail, other.detail);
  values_per_channel += other.values_per_channel;
  zeros += other.zeros;
  if (detail >= Detail::Histogram) histogram.merge(other.histogram);
  for (size_t c = 0; c < channels.size(); ++c) {
    channels[c].min = std::min(channels[c].min, other.channels[c].min);
    channels[c].max = std::max(channels[c].max, other.channels[c].max);
    channels[c].sum += other.channels[c].sum;
    if (detail == Detail::ChannelHistograms) channels[c].histogram.merge(other.channels[c].histogram);
  }
}

float TensorStatistics::min() const {
  return std::ranges::min_element(channels, {}, &ChannelStatistics::min)->min;
}

float TensorStatistics::max() const {
  return std::ranges::max_element(channels, {}, &ChannelStatistics::max)->max;
}

double TensorStatistics::mean(size_t channel) const {
  return static_cast<double>(channels[channel].sum) * kSumUnit /
         static_cast<double>(std::max<uint64_t>(values_per_channel, 1));
}

void Statistics::merge(const Statistics& other) {
  if (model_hash != other.model_hash) fail_input("these are the statistics of another model");
  samples += other.samples;
  // Only what both saw can stand for all the samples.
  std::erase_if(tensors, [&](const auto& entry) { return !other.tensors.contains(entry.first); });
  for (auto& entry : tensors) {
    with_context(fmt::format("tensor '{}'", entry.first),
                 [&] { entry.second.merge(other.tensors.at(entry.first)); });
  }
}

}  // namespace octavo::calibrate
