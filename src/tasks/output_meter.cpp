#include "tasks/output_meter.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tasks/classes.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::tasks {

double decibels(double signal, double noise) {
  constexpr double kLimit = 200;
  if (noise == 0) return kLimit;
  const double ratio = 10 * std::log10(signal / noise);
  return std::isnan(ratio) ? -kLimit : std::clamp(ratio, -kLimit, kLimit);
}

void OutputMeter::Moments::add(double value) {
  if (count++ == 0) origin = value;
  sum += value - origin;
  squares += (value - origin) * (value - origin);
}

double OutputMeter::Moments::deviation() const {
  return count > 0 ? std::sqrt(std::max(squares / count - sum * sum / count / count, 0.0)) : 0;
}

void OutputMeter::add(const Tensor& actual, const Tensor& expected, std::optional<int64_t> label) {
  const std::vector<float> values = to_floats(actual);
  const bool classifies = class_count(actual) > 0 && actual.dim(0) == 1;
  const std::vector<int64_t> best = classifies ? top_classes(values, 5) : std::vector<int64_t>{};
  if (classifies && label) {
    ++labelled_;
    top1_ += best[0] == *label;
    top5_ += std::ranges::count(best, *label);
  }
  if (!expected) return;
  if (expected.shape() != actual.shape()) {
    ++mismatched_;
    return;
  }

  if (!is_float(actual.type()) && !is_8_bit(actual.type())) {
    // Indices and flags are right or wrong: their distance means nothing.
    const std::vector<int64_t> own = to_integers(actual), truth = to_integers(expected);
    for (size_t i = 0; i < truth.size(); ++i) agreed_ += own[i] == truth[i];
    classified_ += std::ssize(truth);
    return;
  }
  ++compared_;
  const std::vector<float> truth = to_floats(expected);
  double signal = 0, noise = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    // A mask's infinities are no error where both have them.
    if (!std::isfinite(truth[i]) &&
        (truth[i] == values[i] || (std::isnan(truth[i]) && std::isnan(values[i]))))
      continue;
    signal += double{truth[i]} * truth[i];
    noise += (double{values[i]} - truth[i]) * (double{values[i]} - truth[i]);
    actual_.add(values[i]);
    expected_.add(truth[i]);
    if (last_expected_.size() != truth.size() || !std::isfinite(last_expected_[i])) continue;
    actual_change_ += std::pow(double{values[i]} - last_actual_[i], 2);
    expected_change_ += std::pow(double{truth[i]} - last_expected_[i], 2);
  }
  noise_.add(noise, signal);
  last_actual_ = values;
  last_expected_ = truth;
  if (!classifies) return;
  const int64_t true_best = top_classes(truth, 1)[0];
  ++classified_;
  agreed_ += true_best == best[0];
  reference_top1_ += true_best == label;
}

OutputScores OutputMeter::scores() const {
  const auto percent = [](int64_t part, int64_t whole) {
    return whole > 0 ? std::optional(100.0 * static_cast<double>(part) / static_cast<double>(whole))
                     : std::nullopt;
  };
  OutputScores scores{.top1 = percent(top1_, labelled_),
                      .top5 = percent(top5_, labelled_),
                      .reference_top1 = percent(reference_top1_, classified_ > 0 ? labelled_ : 0),
                      .agreement = percent(agreed_, classified_),
                      .mismatched_samples = mismatched_};
  if (compared_ > 0) {
    scores.sqnr_db = decibels(noise_.whole(), noise_.part());
    scores.sqnr_error_db = 10 / std::numbers::ln10 * noise_.relative_error();
  }
  if (expected_.deviation() > 0 && std::isfinite(actual_.deviation()))
    scores.spread = actual_.deviation() / expected_.deviation();
  if (scores.spread && expected_change_ > 0)
    scores.spread = std::min(*scores.spread, std::sqrt(actual_change_ / expected_change_));
  return scores;
}

}  // namespace octavo::tasks
