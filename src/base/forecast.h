#pragma once

#include <optional>
#include <vector>

#include "base/stopwatch.h"

namespace octavo {

/// Foresees the end of a job from the pace of its phases so far. While a pointer to one is Scoped, progress
/// bars show what it foresees, and each is taken to span the current phase.
class Forecast {
 public:
  /// The work of each phase in order, in any one unit.
  explicit Forecast(std::vector<double> work) : work_(std::move(work)) {}

  /// Earlier phases that were not entered have been skipped.
  void enter(size_t phase);
  /// When that share of the current phase is done. Nothing before any work is.
  std::optional<double> seconds_left(double share) const;

 private:
  std::vector<double> work_;
  std::optional<size_t> phase_;
  double done_ = 0;
  Stopwatch clock_;
};

}  // namespace octavo
