#include "quantize/search/smoothing_budget.h"

#include <algorithm>

#include "base/log.h"
#include "quantize/phase.h"

namespace octavo::quantization {
namespace {

// Time is counted in elements of a pass over memory. This many products take as long as one, as measured in
// ONNX Runtime 1.32 with AVX2.
double time_of(const Placement& placement) {
  constexpr double kMacsAnElement = 48;
  double time = static_cast<double>(placement.macs) / kMacsAnElement;
  for (const Site& site : placement.sites) time += static_cast<double>(site.elements);
  return time;
}

// Smoothing a site takes about one more pass over each site that it leads, itself included. A skip then needs
// a Q and a DQ of its own too.
std::vector<double> smoothing_costs(const Placement& placement) {
  std::vector<double> costs(placement.sites.size());
  for (const Site& site : placement.sites) {
    const bool has_skip = std::ranges::count(site.readers, Reader::Kind::Skip, &Reader::kind) > 0;
    if (site.leader && !site.norm)
      costs[*site.leader] += static_cast<double>(site.elements) * (has_skip ? 3 : 1);
  }
  return costs;
}

// A layer's harm comes from the rounding of its input, or of its result.
std::vector<double> harm_by_site(const Placement& placement, std::span<const Harm> harms) {
  std::vector<double> of_product(placement.products.size()), of_site(placement.sites.size());
  for (const Harm& harm : harms) {
    for (const size_t id : harm.products) {
      of_product[id] = harm.loss / static_cast<double>(harm.products.size());
      of_site[placement.products[id].site] += of_product[id];
    }
  }
  for (const ByteLayer& layer : placement.byte_layers) {
    const std::optional<size_t> leader = placement.sites[layer.result].leader;
    if (layer.kind == ByteLayer::Kind::Convolution && leader) of_site[*leader] += of_product[layer.product];
  }
  return of_site;
}

}  // namespace

Recipe within_smoothing_budget(Quantizer& quantizer, Judge& judge, Recipe recipe) {
  const std::optional<double> share = quantizer.target().smoothing_budget;
  if (!share) return recipe;
  const Placement& placement = quantizer.placement();
  const std::vector<double> costs = smoothing_costs(placement);
  std::vector<size_t> sites;
  double wanted = 0, left = *share * time_of(placement);
  for (size_t id = 0; id < costs.size(); ++id) {
    if (!placement.sites[id].feeds_product() || placement.sites[id].ends_convolution) continue;
    sites.push_back(id);
    wanted += costs[id];
  }
  if (wanted <= left) return recipe;

  announce_phase("Choosing the tensors whose smoothing may cost time");
  const std::vector<double> harms = harm_by_site(placement, measure_harm(quantizer, judge, recipe));
  std::ranges::stable_sort(sites, std::greater<>(), [&](size_t id) { return harms[id] / (costs[id] + 1); });
  for (const size_t id : sites) {
    if (costs[id] > left) {
      recipe.folded_only.insert(id);
      continue;
    }
    left -= costs[id];
    log_verbose("{} may be smoothed by nodes of its own", placement.sites[id].tensor);
  }
  return recipe;
}

}  // namespace octavo::quantization
