#pragma once

#include <vector>

#include "calibrate/histogram.h"
#include "octavo/compare.h"

namespace octavo::comparison {

/// Accumulates a Difference over batches, for tensors of any type.
class DifferenceMeter {
 public:
  /// Both have one shape. `first_row` is where their first axis begins among all the samples.
  void add(const Tensor& baseline, const Tensor& subject, int64_t channel_axis, int64_t first_row);
  Difference result() const;

  int64_t elements() const { return counts_.elements; }
  int64_t differing() const { return counts_.differing; }
  int64_t not_finite() const { return counts_.not_finite; }
  /// Sums of squares.
  double signal() const;
  double noise() const;

 private:
  struct Powers {
    double signal = 0;
    double noise = 0;
  };

  template <class T>
  void add_values(const Tensor& baseline, const Tensor& subject, int64_t inner, int64_t first_row);

  Difference counts_;
  std::vector<Powers> channels_;
  double subject_power_ = 0;
};

/// Accumulates a ValueSummary over batches.
class ValueMeter {
 public:
  void add(const Tensor& values);
  ValueSummary result() const;

 private:
  calibrate::Histogram histogram_{1024};
  int64_t count_ = 0;
  float least_ = 0;
  float greatest_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace octavo::comparison
