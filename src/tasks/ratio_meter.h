#pragma once

#include <cstdint>

namespace octavo::tasks {

/// A figure, and the range in which it would lie on 95% of other draws of as many samples.
struct Estimate {
  double value = 0, low = 0, high = 0;
};

/// How many standard errors a 95% interval reaches to each side: Student's t.
double errors_in_interval(int64_t samples);

/// A ratio of two sums over samples, and how far chance moves it. Samples are the independent draws: the
/// objects or pixels of one picture tend to be lost together.
class RatioMeter {
 public:
  void add(double part, double whole);

  double part() const { return part_; }
  double whole() const { return whole_; }
  /// The standard error as a share of the ratio.
  double relative_error() const;
  /// For parts that are counts out of their wholes.
  Estimate percent() const;
  /// For parts that have no bound above.
  Estimate ratio() const;

 private:
  int64_t samples_ = 0;
  double part_ = 0, whole_ = 0, part_squares_ = 0, whole_squares_ = 0, products_ = 0;
};

}  // namespace octavo::tasks
