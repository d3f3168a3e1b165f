#include "compare/difference_meter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::comparison {
namespace {

constexpr double kMostDecibels = 200;

double power_ratio_db(double signal, double noise) {
  if (noise == 0) return kMostDecibels;
  return signal == 0 || std::isinf(noise)
             ? -kMostDecibels
             : std::clamp(10 * std::log10(signal / noise), -kMostDecibels, kMostDecibels);
}

Shape position_in(const Shape& shape, int64_t index, int64_t first_row) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) position[axis] = index % shape[axis];
  if (!position.empty()) position[0] += first_row;
  return position;
}

}  // namespace

template <class T>
void DifferenceMeter::add_values(const Tensor& baseline, const Tensor& subject, int64_t inner,
                                 int64_t first_row) {
  const T *expected = baseline.values<T>().data(), *actual = subject.values<T>().data();
  const int64_t size = baseline.size();
  double absolute = counts_.largest_absolute.difference, relative = counts_.largest_relative.difference;
  double subject_power = 0;
  int64_t absolute_at = -1, relative_at = -1, differing = 0;
  for (int64_t first = 0, channel = 0; first < size; first += inner) {
    Powers run;
    for (int64_t i = first; i < first + inner; ++i) {
      const double a = expected[i], b = actual[i], gap = std::abs(b - a);
      if (!std::isfinite(gap)) [[unlikely]] {
        const bool same = a == b || (std::isnan(a) && std::isnan(b));
        differing += !same;
        counts_.not_finite += !same;
        continue;
      }
      run.signal += a * a;
      run.noise += gap * gap;
      subject_power += b * b;
      differing += gap != 0;
      if (gap > absolute) [[unlikely]] {
        absolute = gap;
        absolute_at = i;
      }
      if ((gap > relative * std::abs(a)) & (a != 0)) [[unlikely]] {
        relative = gap / std::abs(a);
        relative_at = i;
      }
    }
    channels_[channel].signal += run.signal;
    channels_[channel].noise += run.noise;
    if (++channel == std::ssize(channels_)) channel = 0;
  }
  const auto extreme = [&](double difference, int64_t at) {
    return Extreme{difference, position_in(baseline.shape(), at, first_row), expected[at], actual[at]};
  };
  if (absolute_at >= 0) counts_.largest_absolute = extreme(absolute, absolute_at);
  if (relative_at >= 0) counts_.largest_relative = extreme(relative, relative_at);
  counts_.elements += size;
  counts_.differing += differing;
  subject_power_ += subject_power;
}

void DifferenceMeter::add(const Tensor& baseline, const Tensor& subject, int64_t channel_axis,
                          int64_t first_row) {
  if (baseline.size() == 0) return;
  const int64_t channels =
      channel_axis > 0 && channel_axis < baseline.rank() ? baseline.dim(channel_axis) : 1;
  // Where their number changes from batch to batch, channels mean nothing, and all count as one.
  if (channels_.empty()) channels_.resize(channels);
  if (std::ssize(channels_) != channels) channels_ = {{signal(), noise()}};
  const int64_t inner = channels_.size() == 1
                            ? baseline.size()
                            : element_count(std::span(baseline.shape()).subspan(channel_axis + 1));
  if (baseline.type() == DType::Float32 && subject.type() == DType::Float32) {
    add_values<float>(baseline, subject, inner, first_row);
  } else {
    add_values<double>(cast(baseline, DType::Float64), cast(subject, DType::Float64), inner, first_row);
  }
}

double DifferenceMeter::signal() const {
  return std::accumulate(channels_.begin(), channels_.end(), 0.0,
                         [](double sum, const Powers& powers) { return sum + powers.signal; });
}

double DifferenceMeter::noise() const {
  return std::accumulate(channels_.begin(), channels_.end(), 0.0,
                         [](double sum, const Powers& powers) { return sum + powers.noise; });
}

Difference DifferenceMeter::result() const {
  Difference result = counts_;
  const double all_signal = signal(), all_noise = noise(),
               lengths = std::sqrt(all_signal) * std::sqrt(subject_power_);
  result.sqnr_db = result.not_finite > 0 ? -kMostDecibels : power_ratio_db(all_signal, all_noise);
  if (all_noise > 0 || result.not_finite > 0)
    result.cosine = std::isnormal(lengths) && result.not_finite == 0
                        ? std::clamp((all_signal + subject_power_ - all_noise) / (2 * lengths), -1.0, 1.0)
                        : 0;

  constexpr size_t kMostChannels = 5;
  std::vector<ChannelError>& worst = result.worst_channels;
  for (int64_t c = 0; channels_.size() > 1 && c < std::ssize(channels_); ++c) {
    const Powers& powers = channels_[c];
    if (powers.noise > 0)
      worst.push_back({c, power_ratio_db(powers.signal, powers.noise), powers.noise / all_noise});
  }
  std::ranges::stable_sort(worst, std::greater(), &ChannelError::error_share);
  worst.resize(std::min(worst.size(), kMostChannels));
  return result;
}

void ValueMeter::add(const Tensor& values) {
  const Tensor floats = cast(values, DType::Float32);
  float least = count_ > 0 ? least_ : INFINITY, greatest = count_ > 0 ? greatest_ : -INFINITY;
  for (const float value : floats.values<float>()) {
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  if (least > greatest) return;
  least_ = least;
  greatest_ = greatest;
  histogram_.make_room(std::max(-least, greatest));

  const float bins_per_unit = histogram_.bins_per_unit();
  const auto bins_per_sign = static_cast<int32_t>(histogram_.bins_per_sign());
  double sum = 0, squares = 0;
  int64_t count = 0;
  for (const float value : floats.values<float>()) {
    if (!std::isfinite(value)) continue;
    ++histogram_.counts[calibrate::Histogram::slot_of(value, bins_per_unit, bins_per_sign)];
    sum += value;
    squares += double{value} * value;
    ++count;
  }
  sum_ += sum;
  squares_ += squares;
  count_ += count;
}

ValueSummary ValueMeter::result() const {
  if (count_ == 0) return {};
  const double mean = sum_ / static_cast<double>(count_);
  ValueSummary summary{least_, greatest_, mean,
                       std::sqrt(std::max(squares_ / static_cast<double>(count_) - mean * mean, 0.0))};

  constexpr int64_t kMostBins = 64;
  const auto slot = [&](float value) -> int64_t {
    return calibrate::Histogram::slot_of(value, histogram_.bins_per_unit(),
                                         static_cast<int32_t>(histogram_.bins_per_sign()));
  };
  const int64_t first = slot(least_), used = slot(greatest_) - first + 1, joined = ceil_div(used, kMostBins);
  summary.counts.resize(ceil_div(used, joined));
  for (int64_t i = 0; i < used; ++i)
    summary.counts[i / joined] += static_cast<int64_t>(histogram_.counts[first + i]);
  summary.low = static_cast<double>(first - histogram_.bins_per_sign()) * histogram_.bin_width();
  summary.high =
      summary.low + static_cast<double>(joined * std::ssize(summary.counts)) * histogram_.bin_width();
  return summary;
}

}  // namespace octavo::comparison
