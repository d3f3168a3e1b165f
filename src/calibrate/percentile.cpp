#include <numeric>

#include "calibrate/range_method.h"

namespace octavo::calibrate {

// The upper edge of the first bin of |x| by which the wanted share of all values, zeros included, has been
// seen.
double percentile_threshold(const Distribution& distribution, double percentile) {
  const std::vector<double> counts = distribution.folded();
  const double wanted = std::accumulate(counts.begin(), counts.end(), distribution.zeros) * percentile / 100;
  double seen = distribution.zeros;
  size_t bins = 0;
  do {
    seen += counts[bins++];
  } while (seen < wanted && bins < counts.size());
  return static_cast<double>(bins) * distribution.bin_width;
}

}  // namespace octavo::calibrate
