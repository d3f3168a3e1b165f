#include "quantize/encoding/byte_encoder.h"

#include <algorithm>
#include <ranges>

#include "quantize/recovery/channel_extents.h"
#include "quantize/recovery/headroom.h"
#include "quantize/recovery/smoothing.h"

namespace octavo::quantization {
namespace {

bool is_convolution(const ByteLayer& layer) { return layer.kind == ByteLayer::Kind::Convolution; }

bool has_map_node(const SiteUse& use) {
  return use.encoding && !use.encoding->products.folded && use.encoding->products.scales();
}

// The statistics of the values once they are clamped, so that no step is spent beyond the interval.
calibrate::TensorStatistics clamped(calibrate::TensorStatistics statistics, Interval to) {
  for (calibrate::ChannelStatistics& channel : statistics.channels) {
    channel.min = std::clamp(channel.min, to.low, to.high);
    channel.max = std::clamp(channel.max, to.low, to.high);
  }
  calibrate::Histogram& histogram = statistics.histogram;
  const int64_t bins = std::ssize(histogram.counts);
  const auto bin_of = [&](float value) {
    const double bin = value / histogram.bin_width() + static_cast<double>(histogram.bins_per_sign());
    return static_cast<int64_t>(std::clamp(bin, 0.0, static_cast<double>(bins - 1)));
  };
  if (bins == 0) return statistics;
  // The bin of exact zeros stays where it is.
  const int64_t first = std::min(bin_of(to.low), bins / 2), last = std::max(bin_of(to.high), bins / 2);
  for (int64_t bin = 0; bin < bins; ++bin) {
    const uint64_t count = std::exchange(histogram.counts[bin], 0);
    histogram.counts[std::clamp(bin, first, last)] += count;
  }
  return statistics;
}

}  // namespace

// One scale for a convolution's result would wipe out the small channels that smoothing after it is to save.
bool ByteEncoder::is_smoothed_apart(const ByteLayer& convolution, std::span<const SiteUse> uses) const {
  const Site& site = placement_.sites[convolution.result];
  if (!site.leader || site.feeds_product() || site.is_judged || !uses[*site.leader].buys_smoothing)
    return false;
  const SiteEncoding* next = uses[*site.leader].encoding;
  const bool inherits_map = next && next->products.folded && placement_.sites[*site.leader].source &&
                            placement_.sites[*site.leader].source->product == convolution.product;
  return !inherits_map && (!convolution.activation || graph_.nodes[*convolution.activation].op == "Relu");
}

std::vector<const ByteLayer*> ByteEncoder::active_layers(const Recipe& recipe, std::span<const SiteUse> uses,
                                                         const std::set<size_t>& undone) const {
  std::vector<const ByteLayer*> possible;
  std::set<size_t> written;
  const auto has_bytes_for = [&](const ByteLayer& layer) {
    bool any = false;
    for (size_t i = 0; i < layer.inputs.size(); ++i) {
      const size_t input = layer.inputs[i];
      const bool is_bytes = written.contains(input) || uses[input].readers.contains(layer.node);
      if (undone.contains(input) || (!is_bytes && (!layer.may_round[i] || has_map_node(uses[input]))))
        return false;
      any = any || is_bytes;
    }
    return any && !has_map_node(uses[layer.result]);
  };
  for (const ByteLayer& layer : placement_.byte_layers) {
    if (is_convolution(layer) ? recipe.in_float.contains(layer.product) : !has_bytes_for(layer)) continue;
    possible.push_back(&layer);
    written.insert(layer.result);
  }

  std::vector<const ByteLayer*> active;
  std::set<size_t> wanted;
  for (const ByteLayer* layer : std::views::reverse(possible)) {
    if (!is_convolution(*layer) && !uses[layer->result].encoding && !wanted.contains(layer->result)) continue;
    wanted.insert(layer->inputs.begin(), layer->inputs.end());
    active.push_back(layer);
  }
  std::ranges::reverse(active);
  return active;
}

// The weights' scales absorb any factors, so every channel gets the same range.
std::vector<float> ByteEncoder::even_factors(size_t id) const {
  const Site& site = placement_.sites[id];
  const auto statistics = clamped(statistics_.tensors.at(site.tensor), site.sensitive);
  return smoothing_factors(channel_extents(statistics, std::vector(site.channels, 0.0f)), {}, 1);
}

Encoding ByteEncoder::encode_alone(size_t id, const Recipe& recipe, std::vector<float> factor) {
  const Site& site = placement_.sites[id];
  Encoding encoding = plain_encoding(site, {});
  if (!factor.empty()) encoding.factor = std::move(factor);
  // What leads to no product is close to an output, whose peaks matter most.
  const calibrate::RangeMethod method =
      site.leader ? recipe.setting_of(*site.leader).method : calibrate::RangeMethod{};
  const auto [entry, is_new] = grids_.try_emplace({id, method, encoding.factor});
  if (is_new) {
    const auto statistics = clamped(statistics_.tensors.at(site.tensor), site.sensitive);
    entry->second =
        choose_grid(encoding.scales() ? distribution_of(statistics, encoding.offset, encoding.factor)
                                      : distribution_of(statistics),
                    method, calibrate::Symmetry::Asymmetric, statistics_.samples);
    if (encoding.scales()) entry->second.scale *= least_headroom(statistics);
  }
  encoding.grid = entry->second;
  return encoding;
}

// Values that are only moved keep their grid, so that they are rounded once.
void ByteEncoder::share_grids(std::span<const ByteLayer* const> layers,
                              std::map<size_t, ByteSite>& sites) const {
  std::map<size_t, int> reads;
  std::map<size_t, std::string_view> activations;
  for (const ByteLayer* layer : layers) {
    for (const size_t input : layer->inputs) ++reads[input];
    if (layer->activation) activations[layer->result] = graph_.nodes[*layer->activation].op;
  }
  for (const ByteLayer* layer : std::views::reverse(layers)) {
    if (layer->kind != ByteLayer::Kind::Concat) continue;
    const calibrate::Grid whole = sites.at(layer->result).encoding.grid;
    for (const size_t input : layer->inputs) {
      const Site& site = placement_.sites[input];
      // A Q can stand in for a ReLU only if its least value is 0, and for a Clip only on its own grid.
      const bool keeps_own =
          activations[input] == "Clip" || (activations[input] == "Relu" && whole.zero_point != INT8_MIN);
      if (site.readers.empty() && reads[input] == 1 && !keeps_own) sites.at(input).encoding.grid = whole;
    }
  }
  for (const ByteLayer* layer : layers) {
    if (layer->kind != ByteLayer::Kind::Move) continue;
    Encoding& moved = sites.at(layer->result).encoding;
    moved.grid = sites.at(layer->inputs[0]).encoding.grid;
    moved.mean_error.clear();
  }
}

std::map<size_t, ByteSite> ByteEncoder::encode(const Recipe& recipe, std::span<const SiteUse> uses) {
  std::set<size_t> undone;
  for (const ByteLayer& layer : placement_.byte_layers) {
    if (is_convolution(layer) && !recipe.in_float.contains(layer.product) && is_smoothed_apart(layer, uses))
      undone.insert(layer.result);
  }
  // By product. A map that is folded through a LeakyRelu or a PRelu is in the convolution's result too.
  std::map<size_t, std::vector<float>> inherited;
  for (size_t id = 0; id < uses.size(); ++id) {
    if (uses[id].encoding && uses[id].encoding->products.folded && placement_.sites[id].source)
      inherited[placement_.sites[id].source->product] = uses[id].encoding->products.factor;
  }

  const std::vector<const ByteLayer*> layers = active_layers(recipe, uses, undone);
  std::map<size_t, ByteSite> sites;
  const auto add = [&](size_t id, std::vector<float> factor) {
    if (sites.contains(id)) return;
    sites[id] = {uses[id].encoding ? uses[id].encoding->products
                                   : encode_alone(id, recipe, std::move(factor))};
  };
  for (const ByteLayer* layer : layers) {
    for (const size_t input : layer->inputs) {
      if (!uses[input].readers.contains(layer->node)) add(input, {});
    }
    if (undone.contains(layer->result)) {
      sites[layer->result] = {encode_alone(layer->result, recipe, even_factors(layer->result)), true};
    } else {
      add(layer->result, is_convolution(*layer) ? inherited[layer->product] : std::vector<float>());
    }
  }
  share_grids(layers, sites);
  return sites;
}

}  // namespace octavo::quantization
