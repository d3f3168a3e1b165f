#pragma once

#include <span>
#include <string>

namespace octavo::quantization {

/// The steps that the search may use.
struct Steps {
  /// Refuses a name that is not a step's.
  static Steps without(std::span<const std::string> skipped);

  bool bias_correction = true;
  bool centring = true;
  bool smoothing = true;
  bool weight_clipping = true;
  bool compensated_rounding = true;
  bool refinement = true;
  bool float_layers = true;
};

}  // namespace octavo::quantization
