#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibrate/range_method.h"

namespace octavo::calibrate {
namespace {

// KL(P || Q). P is `kept` with the clipped mass in its last bin. Q is `kept` merged into `levels` groups,
// each spread evenly over those of its bins that P occupies.
double divergence(std::span<const double> kept, double clipped, int64_t levels) {
  const int64_t bins = std::ssize(kept);
  const double kept_total = std::accumulate(kept.begin(), kept.end(), 0.0), total = kept_total + clipped;
  const auto p = [&](int64_t bin) { return kept[bin] + (bin == bins - 1 ? clipped : 0); };
  double sum = 0;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t first = level * bins / levels, last = (level + 1) * bins / levels;
    double mass = 0, occupied = 0;
    for (int64_t bin = first; bin < last; ++bin) {
      mass += kept[bin];
      occupied += p(bin) > 0;
    }
    if (occupied > 0 && mass == 0) return INFINITY;
    for (int64_t bin = first; bin < last; ++bin) {
      if (p(bin) > 0) sum += p(bin) / total * std::log(p(bin) / total / (mass / occupied / kept_total));
    }
  }
  return sum;
}

}  // namespace

double entropy_threshold(const Distribution& distribution, int64_t levels) {
  constexpr int64_t kStride = 8;
  std::vector<double> counts = distribution.folded();
  // A spike at zero, which rounding keeps well, would otherwise pull the threshold down to itself.
  if (counts.size() > 1) counts[0] = counts[1];
  int64_t best = std::ssize(counts);
  double least = INFINITY;
  for (int64_t bins = std::ssize(counts); bins >= levels; bins -= kStride) {
    const double loss = divergence(std::span(counts).first(bins),
                                   std::accumulate(counts.begin() + bins, counts.end(), 0.0), levels);
    if (loss < least) {
      least = loss;
      best = bins;
    }
  }
  return static_cast<double>(best) * distribution.bin_width;
}

}  // namespace octavo::calibrate
