#include "base/forecast.h"

#include <numeric>
#include <span>

namespace octavo {

void Forecast::enter(size_t phase) {
  if (phase_) done_ += work_[*phase_];
  phase_ = phase;
}

std::optional<double> Forecast::seconds_left(double share) const {
  if (!phase_) return std::nullopt;
  const auto rest = std::span(work_).subspan(*phase_);
  const double begun = share * rest.front();
  if (!(done_ + begun > 0)) return std::nullopt;
  return clock_.seconds() * (std::accumulate(rest.begin(), rest.end(), 0.0) - begun) / (done_ + begun);
}

}  // namespace octavo
