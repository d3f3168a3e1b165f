#pragma once

namespace octavo::runtime {

/// 0 where a rate is not known.
struct PeakRates {
  /// Dense, a multiply-accumulate being two operations.
  double int8_tops = 0;
  double gigabytes_per_second = 0;
};

/// What a back end also is if it can tell its device's limits.
class __attribute__((visibility("default"))) RatedDevice {
 public:
  virtual ~RatedDevice() = default;
  /// May take a fraction of a second.
  virtual PeakRates peak_rates() const = 0;
};

}  // namespace octavo::runtime
