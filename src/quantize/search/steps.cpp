#include "quantize/search/steps.h"

#include <map>

#include "base/error.h"

namespace octavo::quantization {

Steps Steps::without(std::span<const std::string> skipped) {
  static const std::map<std::string_view, bool Steps::*> by_name{
      {"bias-correction", &Steps::bias_correction},
      {"centring", &Steps::centring},
      {"smoothing", &Steps::smoothing},
      {"weight-clipping", &Steps::weight_clipping},
      {"compensated-rounding", &Steps::compensated_rounding},
      {"refinement", &Steps::refinement},
      {"float-layers", &Steps::float_layers}};
  Steps steps;
  for (const std::string& name : skipped) {
    const auto found = by_name.find(name);
    if (found == by_name.end()) {
      fail_input(
          "'{}' is not a step; --skip takes bias-correction, centring, smoothing, weight-clipping, "
          "compensated-rounding, refinement and float-layers",
          name);
    }
    steps.*found->second = false;
  }
  return steps;
}

}  // namespace octavo::quantization
