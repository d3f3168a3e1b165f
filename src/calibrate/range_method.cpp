#include "calibrate/range_method.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace octavo::calibrate {

RangeMethod RangeMethod::parse(std::string_view text) {
  if (text == "max") return {Kind::Max};
  if (text == "entropy") return {Kind::Entropy};
  if (text == "mse") return {Kind::Mse};
  if (text == "percentile") return {Kind::Percentile};
  constexpr std::string_view kPrefix = "percentile:";
  if (!text.starts_with(kPrefix))
    fail_input("'{}' is not a method; use auto, max, entropy, mse or percentile[:P]", text);
  const auto percentile = parse_number(text.substr(kPrefix.size()));
  if (!percentile || !(*percentile >= 50 && *percentile <= 100))
    fail_input("'{}' needs a percentile from 50 to 100, such as percentile:99.99", text);
  return {Kind::Percentile, *percentile};
}

std::string RangeMethod::name() const {
  if (kind == Kind::Percentile) return fmt::format("percentile:{}", percentile);
  return kind == Kind::Max ? "max" : kind == Kind::Mse ? "mse" : "entropy";
}

Grid grid_for(const Distribution& distribution, double threshold, Symmetry symmetry) {
  // Products of two such scales must still be normal floats. A tensor of zeros gets this one too.
  constexpr double kLeastScale = 1e-15;
  if (symmetry == Symmetry::Symmetric) return {static_cast<float>(std::max(threshold / 127, kLeastScale))};
  const double low = std::clamp<double>(distribution.min, -threshold, 0),
               high = std::clamp<double>(distribution.max, 0, threshold);
  const double scale = std::max((high - low) / 255, kLeastScale);
  return {static_cast<float>(scale), static_cast<int32_t>(std::rint(-low / scale)) - 128};
}

Grid choose_grid(const Distribution& distribution, const RangeMethod& method, Symmetry symmetry,
                 uint64_t samples) {
  using Kind = RangeMethod::Kind;
  double threshold = distribution.magnitude();
  if (threshold > 0 && !distribution.counts.empty()) {
    const bool one_sided =
        symmetry == Symmetry::Asymmetric && (distribution.min >= 0 || distribution.max <= 0);
    if (method.kind == Kind::Percentile) threshold = percentile_threshold(distribution, method.percentile);
    if (method.kind == Kind::Entropy) threshold = entropy_threshold(distribution, one_sided ? 256 : 128);
    if (method.kind == Kind::Mse) threshold = mse_threshold(distribution, symmetry);
    if (method.spares_rare_values && distribution.count_beyond(threshold) < static_cast<double>(samples))
      threshold = std::max(threshold, mse_threshold(distribution, symmetry));
  }
  return grid_for(distribution, std::min<double>(threshold, distribution.magnitude()), symmetry);
}

}  // namespace octavo::calibrate
