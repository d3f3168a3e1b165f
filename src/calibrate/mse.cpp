#include <algorithm>
#include <cmath>

#include "calibrate/range_method.h"

namespace octavo::calibrate {

double squared_error(const Distribution& distribution, const Grid& grid) {
  const double lowest = -128 - grid.zero_point, highest = 127 - grid.zero_point,
               steps_per_unit = 1.0 / grid.scale;
  double error = 0;
  for (size_t bin = 0; bin < distribution.counts.size(); ++bin) {
    if (distribution.counts[bin] == 0) continue;
    const double steps = distribution.centre(bin) * steps_per_unit;
    const double miss = steps - std::rint(std::clamp(steps, lowest, highest));
    error += distribution.counts[bin] * miss * miss;
  }
  return error * grid.scale * grid.scale;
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
