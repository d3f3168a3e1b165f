#include "quantize/recipe.h"

#include <fmt/core.h>

namespace octavo::quantization {

std::string SiteSetting::name() const {
  std::string text = method.name();
  if (centring != Centring::None) text += centring == Centring::Free ? ", free centring" : ", centring";
  if (smoothing > 0) text += fmt::format(", smoothing {}", smoothing);
  return text;
}

void Recipe::set(size_t site, const SiteSetting& setting) {
  refined[site] = setting;
  if (setting == sites) refined.erase(site);
}

std::string Recipe::name() const {
  std::string text = sites.name();
  if (fine_centring) text += ", fine centring";
  if (bias_correction) text += ", bias correction";
  if (activation_correction) text += ", activation bias correction";
  if (weights.clipping) text += ", weight clipping";
  if (weights.compensated_rounding) text += ", compensated rounding";
  if (!tables.empty()) text += ", embedding tables";
  if (!refined.empty()) text += fmt::format(", {} refined", refined.size());
  if (!in_float.empty()) text += fmt::format(", {} in float", in_float.size());
  return text;
}

}  // namespace octavo::quantization
