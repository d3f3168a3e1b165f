#include "quantize/search/mixed_precision.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace octavo::quantization {
namespace {

bool node_matches(const Node& node, std::string_view pattern) {
  if (pattern.starts_with("op:")) return node.op == pattern.substr(3);
  return matches_glob(node.name, pattern) || std::ranges::any_of(node.origins, [&](const std::string& name) {
           return matches_glob(name, pattern);
         });
}

bool looks_up(const Graph& model, const Table& table, std::string_view pattern) {
  return std::ranges::any_of(table.gathers,
                             [&](size_t node) { return node_matches(model.nodes[node], pattern); });
}

// A node's name may hold commas too, so a text that matches as it is stays whole.
std::vector<std::string> split_at_commas(const Graph& model, std::span<const std::string> texts) {
  std::vector<std::string> patterns;
  for (const std::string& text : texts) {
    if (std::ranges::any_of(model.nodes, [&](const Node& node) { return node_matches(node, text); })) {
      patterns.push_back(text);
    } else {
      for (const std::string& part : split(text, ',')) patterns.emplace_back(trim(part));
    }
  }
  return patterns;
}

// The convolutions whose results reach a site as bytes.
void collect_writers(const Placement& placement, size_t site, std::set<size_t>& seen,
                     std::set<size_t>& products) {
  const auto layer = std::ranges::find(placement.byte_layers, site, &ByteLayer::result);
  if (layer == placement.byte_layers.end() || !seen.insert(site).second) return;
  if (layer->kind == ByteLayer::Kind::Convolution) products.insert(layer->product);
  for (const size_t input : layer->inputs) collect_writers(placement, input, seen, products);
}

// A skip or a pool follows the precision of its product, so naming one keeps that product in float. Any other
// node that reads bytes does so because of the convolutions that write them.
std::set<size_t> products_behind(const Node& node, size_t position, const Placement& placement) {
  std::set<size_t> products, seen;
  for (const Site& site : placement.sites) {
    for (const Reader& reader : site.readers) {
      if (reader.edge.node == position) products.insert(reader.product);
    }
  }
  if (!products.empty()) return products;
  for (const ByteLayer& layer : placement.byte_layers) {
    if (std::ranges::count(node.inputs, placement.sites[layer.result].tensor) > 0)
      collect_writers(placement, layer.result, seen, products);
  }
  return products;
}

struct PricedHarm : Harm {
  /// What the group adds to the time if it is in float; above 0.
  double ms = 0;
};

std::vector<PricedHarm> priced_harms(Quantizer& quantizer, Judge& judge, Pricer& pricer,
                                     const Recipe& recipe) {
  // A target may need most layers in float, so even the mild ones are told apart.
  constexpr int64_t kRuns = 80;
  // Of layers that are no slower in float, the most harmful come first.
  const double least_ms = 0.001 * pricer.plain_ms(), before = pricer.ms(recipe);
  std::vector<PricedHarm> priced;
  for (const Harm& harm : HarmMeter(quantizer, judge).survey(recipe, kRuns))
    priced.push_back(
        {harm, std::max(pricer.ms(with_in_float(recipe, harm.products, "")) - before, least_ms)});
  return priced;
}

}  // namespace

std::map<size_t, std::string> products_kept_by_hand(const Graph& model, const Placement& placement,
                                                    std::span<const std::string> patterns) {
  std::map<size_t, std::string> kept;
  for (const std::string& pattern : split_at_commas(model, patterns)) {
    bool matched = false;
    for (size_t position = 0; position < model.nodes.size(); ++position) {
      if (!node_matches(model.nodes[position], pattern)) continue;
      for (const size_t product : products_behind(model.nodes[position], position, placement)) {
        matched = true;
        kept.emplace(product, fmt::format("--keep-float {}", pattern));
      }
    }
    const auto is_named = [&](const Table& table) { return looks_up(model, table, pattern); };
    if (matched || std::ranges::any_of(placement.tables, is_named)) continue;
    if (std::ranges::none_of(model.nodes, [&](const Node& node) { return node_matches(node, pattern); })) {
      const Node& example = model.nodes[placement.products.at(0).node];
      fail_input(
          "--keep-float '{}' matches no node; write it like '{}' or 'op:{}'. `octavo inspect` lists the "
          "names",
          pattern, example.name, example.op);
    }
    log_notice("--keep-float '{}' changes nothing: those nodes have no Q/DQ of their own", pattern);
  }
  return kept;
}

void drop_tables_kept_by_hand(const Graph& model, Placement& placement,
                              std::span<const std::string> patterns) {
  for (const std::string& pattern : split_at_commas(model, patterns))
    std::erase_if(placement.tables, [&](const Table& table) { return looks_up(model, table, pattern); });
}

Recipe keep_cheapest_in_float(Quantizer& quantizer, Judge& judge, Pricer& pricer, const Recipe& recipe,
                              const std::function<bool(const Graph&)>& meets_target) {
  if (meets_target(quantizer.apply(recipe).graph)) return recipe;
  std::vector<PricedHarm> harms = priced_harms(quantizer, judge, pricer, recipe);
  if (harms.size() < 2) return recipe;
  std::ranges::stable_sort(harms, std::greater<>(),
                           [](const PricedHarm& harm) { return harm.loss / harm.ms; });
  const auto mixed = [&](std::span<const PricedHarm> groups) {
    Recipe result = recipe;
    for (const PricedHarm& harm : groups)
      result = with_in_float(std::move(result), harm.products, "the accuracy target needs it");
    return result;
  };
  const auto suffices = [&](std::span<const PricedHarm> groups) {
    return meets_target(quantizer.apply(mixed(groups)).graph);
  };

  size_t too_few = 0, enough = harms.size() - 1;
  while (enough - too_few > 1) {
    const size_t middle = (too_few + enough) / 2;
    (suffices(std::span(harms).first(middle)) ? enough : too_few) = middle;
  }
  if (enough == harms.size() - 1 && !suffices(std::span(harms).first(enough))) {
    // The last group does least harm for its time, but a small one may do less in all.
    harms.erase(std::ranges::min_element(harms, {}, &Harm::loss));
    if (!suffices(harms)) return mixed(harms);
  }
  harms.resize(enough);

  // Cheap layers were taken on the way to the ones that mattered. The costliest are the best to have back.
  constexpr size_t kMostReturns = 16;
  std::ranges::stable_sort(harms, std::greater<>(), &PricedHarm::ms);
  for (size_t next = 0, tries = 0; next < harms.size() && harms.size() > 1 && tries < kMostReturns; ++tries) {
    std::vector<PricedHarm> fewer = harms;
    fewer.erase(fewer.begin() + static_cast<int64_t>(next));
    if (suffices(fewer)) {
      harms = std::move(fewer);
    } else {
      ++next;
    }
  }
  return mixed(harms);
}

}  // namespace octavo::quantization
