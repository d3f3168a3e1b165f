#pragma once

#include <cstdint>
#include <vector>

namespace octavo::calibrate {

/// Counts of values in equal bins over (-2^exponent, 2^exponent). The range grows only by doubling, which
/// joins bins in pairs, so the counts are the same in whatever order values arrive or histograms merge.
struct Histogram {
  static constexpr int kLeastExponent = -100;

  explicit Histogram(int64_t bins_per_sign = 0) : counts(2 * bins_per_sign) {}

  int64_t bins_per_sign() const { return static_cast<int64_t>(counts.size()) / 2; }
  double bin_width() const;
  /// The factor that slot_of takes.
  float bins_per_unit() const { return static_cast<float>(1 / bin_width()); }

  /// Widens the range until it holds values of this magnitude.
  void make_room(float magnitude);
  void merge(Histogram other);

  /// Bins close towards zero, so that x and -x lie in mirrored bins. Zero itself falls in the first positive
  /// one.
  static int32_t slot_of(float value, float bins_per_unit, int32_t bins_per_sign) {
    return static_cast<int32_t>(value * bins_per_unit) + bins_per_sign - (value < 0);
  }

  int exponent = kLeastExponent;
  /// From the most negative bin to the most positive.
  std::vector<uint64_t> counts;

 private:
  void widen_to(int wider);
};

}  // namespace octavo::calibrate
