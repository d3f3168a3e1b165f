#include "calibrate/histogram.h"

#include <algorithm>
#include <cmath>

namespace octavo::calibrate {

double Histogram::bin_width() const {
  return std::ldexp(1.0, exponent) / static_cast<double>(bins_per_sign());
}

void Histogram::widen_to(int wider) {
  if (wider <= exponent) return;
  const int64_t bins = bins_per_sign();
  const int shift = std::min(wider - exponent, 62);
  std::vector<uint64_t> joined(counts.size());
  for (int64_t i = 0; i < bins; ++i) {
    joined[bins + (i >> shift)] += counts[bins + i];
    joined[bins - 1 - (i >> shift)] += counts[bins - 1 - i];
  }
  counts = std::move(joined);
  exponent = wider;
}

void Histogram::make_room(float magnitude) {
  if (magnitude > 0) widen_to(std::ilogb(magnitude) + 1);
}

void Histogram::merge(Histogram other) {
  widen_to(other.exponent);
  other.widen_to(exponent);
  for (size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
}

}  // namespace octavo::calibrate
