#include "tasks/ratio_meter.h"

#include <algorithm>
#include <cmath>

namespace octavo::tasks {

// A fit that is within 2% of the tables.
double errors_in_interval(int64_t samples) {
  const double freedom = std::max(static_cast<double>(samples) - 1, 1.0);
  return 1.96 + 2.4 / freedom + 3 / std::pow(freedom, 2) + 5.35 / std::pow(freedom, 4);
}

void RatioMeter::add(double part, double whole) {
  samples_ += part != 0 || whole != 0;
  part_ += part;
  whole_ += whole;
  part_squares_ += part * part;
  whole_squares_ += whole * whole;
  products_ += part * whole;
}

double RatioMeter::relative_error() const {
  if (part_ == 0 || whole_ == 0) return 0;
  // Parts are never negative, so the error cannot exceed the ratio. One sample shows no spread at all.
  if (samples_ < 2) return 1;
  const double ratio = part_ / whole_, count = static_cast<double>(samples_);
  const double residuals = part_squares_ - 2 * ratio * products_ + ratio * ratio * whole_squares_;
  const double error = std::sqrt(std::max(residuals, 0.0) * count / (count - 1)) / part_;
  return error < 1 ? error : 1;
}

// Wilson's interval, for as many independent trials as would give the spread that was seen.
Estimate RatioMeter::percent() const {
  const double share = part_ / whole_, variance = std::pow(share * relative_error(), 2);
  const double trials = variance > 0 && share < 1 ? std::min(share * (1 - share) / variance, whole_) : whole_;
  const double pull = std::pow(errors_in_interval(samples_), 2) / trials;
  const double centre = (share + pull / 2) / (1 + pull);
  const double reach = std::sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull);
  return {100 * share, 100 * std::clamp(centre - reach, 0.0, share),
          100 * std::clamp(centre + reach, share, 1.0)};
}

Estimate RatioMeter::ratio() const {
  const double value = part_ / whole_, factor = std::exp(errors_in_interval(samples_) * relative_error());
  return {value, value / factor, value * factor};
}

}  // namespace octavo::tasks
