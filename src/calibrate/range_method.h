#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "calibrate/distribution.h"

namespace octavo::calibrate {

/// A way to choose the magnitude beyond which values are clipped. docs/accuracy.md defines each.
struct RangeMethod {
  enum class Kind { Max, Percentile, Entropy, Mse };

  Kind kind = Kind::Max;
  double percentile = 99.99;
  /// Whether a threshold that clips less than one value a sample is raised to that of mse. Its harm falls on
  /// rare samples, which a search's trials on a few others miss.
  bool spares_rare_values = false;

  /// "max", "entropy", "mse", "percentile" or "percentile:P".
  static RangeMethod parse(std::string_view text);
  std::string name() const;
  auto operator<=>(const RangeMethod&) const = default;
};

/// Signed 8-bit steps: real = scale * (stored - zero_point).
struct Grid {
  float scale = 1;
  int32_t zero_point = 0;
};

enum class Symmetry { Symmetric, Asymmetric };

/// The grid for the values of magnitude up to `threshold`. It holds zero exactly, and its scale is always
/// valid.
Grid grid_for(const Distribution& distribution, double threshold, Symmetry symmetry);

/// The distribution is of that many `samples`.
Grid choose_grid(const Distribution& distribution, const RangeMethod& method, Symmetry symmetry,
                 uint64_t samples);

/// The sum of the squared errors of rounding and clipping, each bin taken at its centre.
double squared_error(const Distribution& distribution, const Grid& grid);

double percentile_threshold(const Distribution& distribution, double percentile);
double entropy_threshold(const Distribution& distribution, int64_t levels);
double mse_threshold(const Distribution& distribution, Symmetry symmetry);

}  // namespace octavo::calibrate
