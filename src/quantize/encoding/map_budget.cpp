#include "quantize/encoding/map_budget.h"

#include <algorithm>

#include "quantize/recovery/channel_extents.h"
#include "quantize/recovery/smoothing.h"

namespace octavo::quantization {
namespace {

// As many as take the time of one element in a pass, measured in ONNX Runtime 1.32 with AVX2.
constexpr double kMacsAnElement = 48;

double variance_of(const calibrate::TensorStatistics& statistics, size_t channel) {
  const calibrate::Histogram& histogram = statistics.channels[channel].histogram;
  const double mean = statistics.mean(channel), width = histogram.bin_width();
  double squares = 0;
  for (int64_t bin = 0; bin < std::ssize(histogram.counts); ++bin) {
    const double distance = (static_cast<double>(bin - histogram.bins_per_sign()) + 0.5) * width - mean;
    squares += static_cast<double>(histogram.counts[bin]) * distance * distance;
  }
  return squares / static_cast<double>(statistics.values_per_channel);
}

// For each input channel, the sum of the squares of its weights.
std::vector<double> channel_gains(const Product& product) {
  const ir::ConvGeometry& geometry = product.form.geometry;
  const float* weights = product.weights.values<float>().data();
  std::vector<double> gains(geometry.input_channels);
  for (int64_t k = 0; k < geometry.output_channels; ++k) {
    for (int64_t c = 0; c < geometry.group_inputs(); ++c) {
      for (const float weight : std::span(weights + product.taps_at(k, c), geometry.taps()))
        gains[product.first_input(k) + c] += double{weight} * weight;
    }
  }
  return gains;
}

// The rounding noise that smoothing would take out of the readers' results, relative to their signal, up to a
// constant factor.
double noise_removed(const Site& site, const Placement& placement,
                     const calibrate::TensorStatistics& statistics) {
  if (site.axis < 0 || statistics.detail != calibrate::Detail::ChannelHistograms) return 0;
  std::vector<const Product*> readers;
  for (const Reader& reader : site.readers) {
    if (reader.kind == Reader::Kind::Product) readers.push_back(&placement.products[reader.product]);
  }
  const std::vector<float> extents = channel_extents(statistics, std::vector(site.channels, 0.0f));
  const std::vector<float> factors = smoothing_factors(extents, readers, 0.5f);
  const double plain = std::ranges::max(extents);
  double smoothed = 0, removed = 0;
  for (size_t c = 0; c < extents.size(); ++c) smoothed = std::max(smoothed, double{extents[c]} * factors[c]);
  for (const Product* reader : readers) {
    const std::vector<double> gains = channel_gains(*reader);
    double noise = 0, signal = 0;
    for (size_t c = 0; c < gains.size(); ++c) {
      noise += gains[c] * (plain * plain - std::pow(smoothed / factors[c], 2));
      signal += gains[c] * variance_of(statistics, c);
    }
    if (signal > 0) removed += noise / signal;
  }
  return removed;
}

}  // namespace

std::vector<bool> sites_worth_a_pass(const Placement& placement, const calibrate::Statistics& statistics,
                                     double share) {
  // Time is counted in elements. Smoothing a site costs about one more pass over it, and over each site that
  // it leads. A skip then needs a Q and a DQ of its own too.
  std::vector<double> costs(placement.sites.size());
  double time = static_cast<double>(placement.macs) / kMacsAnElement;
  for (const Site& site : placement.sites) {
    const auto elements = static_cast<double>(site.elements);
    const bool has_skip = std::ranges::count(site.readers, Reader::Kind::Skip, &Reader::kind) > 0;
    time += elements;
    if (site.leader && !site.norm) costs[*site.leader] += has_skip ? 3 * elements : elements;
  }
  std::vector<bool> is_result(placement.sites.size());
  for (const ByteLayer& layer : placement.byte_layers)
    is_result[layer.result] = layer.kind == ByteLayer::Kind::Convolution;

  // Nothing may come between a convolution and its Q.
  std::vector<std::pair<double, size_t>> by_worth;
  for (size_t id = 0; id < placement.sites.size(); ++id) {
    const Site& site = placement.sites[id];
    const double removed = site.feeds_product() && !is_result[id]
                               ? noise_removed(site, placement, statistics.tensors.at(site.tensor))
                               : 0;
    if (removed > 0) by_worth.emplace_back(removed / (costs[id] + 1), id);
  }
  std::ranges::sort(by_worth, std::greater<>());
  std::vector<bool> worth(placement.sites.size());
  double left = share * time;
  for (const auto& [ratio, id] : by_worth) {
    worth[id] = costs[id] <= left;
    if (worth[id]) left -= costs[id];
  }
  return worth;
}

}  // namespace octavo::quantization
