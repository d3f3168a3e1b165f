#include "quantize/recovery/smoothing.h"

#include <algorithm>
#include <cmath>

#include "ops/weight_memo.h"

namespace octavo::quantization {
namespace {

// For each input channel, the largest share of an output channel's range that any of its weights takes.
std::vector<float> weight_shares(const Product& product, size_t channels) {
  const ir::ConvGeometry& geometry = product.form.geometry;
  const float* weights = product.weights.values<float>().data();
  std::vector<float> shares(channels), row(geometry.group_inputs());
  for (int64_t k = 0; k < geometry.output_channels; ++k) {
    for (int64_t c = 0; c < geometry.group_inputs(); ++c) {
      row[c] = 0;
      for (const float weight : std::span(weights + product.taps_at(k, c), geometry.taps()))
        row[c] = std::max(row[c], std::fabs(weight));
    }
    const float largest = std::ranges::max(row);
    float* group = &shares[product.first_input(k)];
    for (size_t c = 0; largest > 0 && c < row.size(); ++c) group[c] = std::max(group[c], row[c] / largest);
  }
  return shares;
}

std::vector<float> weight_shares(std::span<const Product* const> readers, size_t channels) {
  std::vector<float> shares(channels);
  for (const Product* product : readers) {
    const auto own = ops::remembered("weight shares", product->node, {&product->weights, 1},
                                     [&] { return weight_shares(*product, channels); });
    std::ranges::transform(shares, *own, shares.begin(), std::ranges::max);
  }
  return shares;
}

}  // namespace

float floor_of(std::vector<float> sizes) {
  std::erase(sizes, 0.0f);
  if (sizes.empty()) return 1;
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  return std::max(*middle / 4, 1e-20f);
}

float strength_for(std::span<const Product* const> readers, float strength) {
  const bool costs_nothing = std::ranges::all_of(readers, [](const Product* p) {
    return p->form.geometry.group_inputs() == 1 && p->has_channel_scales();
  });
  return costs_nothing ? 1 : strength;
}

std::vector<float> smoothing_factors(std::span<const float> extent, std::span<const Product* const> readers,
                                     float strength) {
  strength = strength_for(readers, strength);
  const std::vector<float> shares = weight_shares(readers, extent.size());
  const float least_extent = floor_of({extent.begin(), extent.end()}), least_share = floor_of(shares);

  std::vector<float> factors(extent.size());
  double log_sum = 0;
  for (size_t c = 0; c < factors.size(); ++c) {
    factors[c] = std::pow(std::max(shares[c], least_share), 1 - strength) /
                 std::pow(std::max(extent[c], least_extent), strength);
    log_sum += std::log(factors[c]);
  }
  // A common factor changes nothing, so keep the tensor at about its own size.
  const auto typical = static_cast<float>(std::exp(log_sum / static_cast<double>(factors.size())));
  for (float& factor : factors) factor /= typical;
  return factors;
}

}  // namespace octavo::quantization
