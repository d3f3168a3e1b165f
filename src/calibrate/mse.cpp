#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/vector_clones.h"
#include "calibrate/range_method.h"

namespace octavo::calibrate {
namespace {

// In steps squared. A sum for each lane lets the loop run on vectors.
OCTAVO_VECTOR_CLONES double squared_misses(const Distribution& distribution, const Grid& grid) {
  constexpr int kLanes = 64;
  const double lowest = -128 - grid.zero_point, highest = 127 - grid.zero_point,
               steps_per_bin = distribution.bin_width / grid.scale;
  const auto bins = static_cast<int>(distribution.counts.size());
  const double first_centre = 0.5 - bins / 2.0;
  std::array<double, kLanes> sums{};
  for (int first = 0; first < bins; first += kLanes) {
    const double* counts = &distribution.counts[first];
    for (int lane = 0; lane < std::min(kLanes, bins - first); ++lane) {
      const double steps = (first_centre + (first + lane)) * steps_per_bin;
      const double miss = steps - std::rint(std::min(std::max(steps, lowest), highest));
      sums[lane] += counts[lane] * miss * miss;
    }
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace

double squared_error(const Distribution& distribution, const Grid& grid) {
  return squared_misses(distribution, grid) * grid.scale * grid.scale;
}

// Of thresholds that fall from the largest magnitude in 32 equal ratios an octave, the one of least squared
// error.
double mse_threshold(const Distribution& distribution, Symmetry symmetry) {
  constexpr int kStepsAnOctave = 32, kOctaves = 5;
  double best = 0, least_error = INFINITY;
  for (int step = 0; step <= kStepsAnOctave * kOctaves; ++step) {
    const double threshold =
        distribution.magnitude() * std::exp2(-static_cast<double>(step) / kStepsAnOctave);
    const double error = squared_error(distribution, grid_for(distribution, threshold, symmetry));
    if (error < least_error) {
      least_error = error;
      best = threshold;
    }
  }
  return best;
}

}  // namespace octavo::calibrate
