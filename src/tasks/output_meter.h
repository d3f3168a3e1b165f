#pragma once

#include <optional>
#include <vector>

#include "octavo/evaluate.h"
#include "octavo/tensor.h"
#include "tasks/ratio_meter.h"

namespace octavo::tasks {

/// 10 log10(signal / noise), held within 200 of 0 so that a perfect match and a NaN are still numbers.
double decibels(double signal, double noise);

/// Accumulates the figures of one output, a sample at a time.
class OutputMeter {
 public:
  /// `expected` is the reference's output, or absent.
  void add(const Tensor& actual, const Tensor& expected, std::optional<int64_t> label);

  OutputScores scores() const;

 private:
  struct Moments {
    void add(double value);
    double deviation() const;

    // About the first value, so that a large mean does not swamp a small spread.
    double origin = 0, count = 0, sum = 0, squares = 0;
  };

  int64_t labelled_ = 0, top1_ = 0, top5_ = 0, reference_top1_ = 0;
  int64_t compared_ = 0, classified_ = 0, agreed_ = 0, mismatched_ = 0;
  /// The noise's power over the signal's.
  RatioMeter noise_;
  Moments actual_, expected_;
  /// An output can vary by position and still be the same for every sample, so changes between samples count
  /// too.
  std::vector<float> last_actual_, last_expected_;
  double actual_change_ = 0, expected_change_ = 0;
};

}  // namespace octavo::tasks
