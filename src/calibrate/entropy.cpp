#include <algorithm>
#include <cmath>

#include "calibrate/range_method.h"

namespace octavo::calibrate {
namespace {

double times_log(double count) { return count > 0 ? count * std::log(count) : 0; }

// Sums over a bin and all beyond it, so that any stretch of bins costs one subtraction. They start at the
// thin end, whose small counts would be lost in the bulk's.
struct Tail {
  double mass = 0, occupied = 0, mass_times_log = 0;
};

std::vector<Tail> tails_of(std::span<const double> counts) {
  std::vector<Tail> tails(counts.size() + 1);
  for (size_t bin = counts.size(); bin-- > 0;) {
    const Tail& next = tails[bin + 1];
    tails[bin] = {next.mass + counts[bin], next.occupied + (counts[bin] > 0),
                  next.mass_times_log + times_log(counts[bin])};
  }
  return tails;
}

// KL(P || Q). P is the first `bins` with the clipped mass in the last. Q is those bins merged into `levels`
// groups, each spread evenly over those of its bins that P occupies.
double divergence(std::span<const Tail> tails, int64_t bins, int64_t levels) {
  const Tail &all = tails[0], &last_of_p = tails[bins - 1];
  const double clipped = tails[bins].mass;
  double sum = all.mass_times_log - last_of_p.mass_times_log + times_log(last_of_p.mass);
  for (int64_t level = 0; level < levels; ++level) {
    const Tail &from = tails[level * bins / levels], &to = tails[(level + 1) * bins / levels];
    const bool is_last = level == levels - 1;
    const double mass = from.mass - to.mass;
    const double occupied =
        from.occupied - (is_last ? last_of_p.occupied - (last_of_p.mass > 0) : to.occupied);
    if (occupied == 0) continue;
    if (mass == 0) return INFINITY;
    sum -= (is_last ? from.mass : mass) * std::log(mass / occupied);
  }
  return sum / all.mass + std::log((all.mass - clipped) / all.mass);
}

}  // namespace

double entropy_threshold(const Distribution& distribution, int64_t levels) {
  constexpr int64_t kStride = 8;
  std::vector<double> counts = distribution.folded();
  // A spike at zero, which rounding keeps well, would otherwise pull the threshold down to itself.
  if (counts.size() > 1) counts[0] = counts[1];
  const std::vector<Tail> tails = tails_of(counts);
  int64_t best = std::ssize(counts);
  double least = INFINITY;
  for (int64_t bins = std::ssize(counts); bins >= levels; bins -= kStride) {
    const double loss = divergence(tails, bins, levels);
    if (loss < least) {
      least = loss;
      best = bins;
    }
  }
  return static_cast<double>(best) * distribution.bin_width;
}

}  // namespace octavo::calibrate
