#include "quantize/search/harm.h"

#include <algorithm>

#include "base/log.h"
#include "base/progress.h"

namespace octavo::quantization {

HarmMeter::HarmMeter(Quantizer& quantizer, Judge& judge)
    : quantizer_(quantizer), judge_(judge), effort_(quantizer.placement()) {}

// One group in INT8 at a time, for the reasons that compare/blame.cpp gives.
comparison::Score HarmMeter::score_of(const Recipe& recipe, std::span<const size_t> products,
                                      std::string_view note) const {
  const std::vector<Product>& all = quantizer_.placement().products;
  Recipe alone = recipe;
  for (size_t id = 0; id < all.size(); ++id) alone.in_float.emplace(id, "");
  for (const size_t id : products) alone.in_float.erase(id);
  const Candidate candidate = quantizer_.apply(alone);
  const uint64_t digest = quantizer_.digest_of(candidate);
  if (const auto known = scores_.find(digest); known != scores_.end()) return known->second;
  const comparison::Score& score = scores_[digest] =
      judge_.score_variant(candidate.graph, effort_.harm_samples);
  log_verbose("{:6.1f} dB with only {}{} in INT8{}{}", tasks::decibels(1, score.loss()),
              all[products.front()].name, products.size() > 1 ? " to " + all[products.back()].name : "",
              note.empty() ? "" : ": ", note);
  return score;
}

// Where the runs do not reach to every product, they go into dividing the stretches that do most harm.
std::vector<Harm> HarmMeter::survey(const Recipe& recipe, int64_t most_runs) const {
  constexpr size_t kLaterParts = 3;
  std::vector<size_t> quantized;
  for (size_t id = 0; id < quantizer_.placement().products.size(); ++id) {
    if (!recipe.in_float.contains(id)) quantized.push_back(id);
  }
  const auto runs = std::min(static_cast<size_t>(most_runs), quantized.size());
  Progress progress("Finding the harmful layers", static_cast<int64_t>(runs));
  std::vector<Harm> harms;
  size_t spent = 0;
  const auto divide = [&](std::span<const size_t> products, size_t parts) {
    for (size_t part = 0; part < parts; ++part, ++spent, progress.advance()) {
      const size_t first = part * products.size() / parts, last = (part + 1) * products.size() / parts;
      const auto some = products.subspan(first, last - first);
      harms.push_back({{some.begin(), some.end()}, score_of(recipe, some).loss()});
    }
    std::ranges::stable_sort(harms, std::greater<>(), &Harm::loss);
  };
  divide(quantized, runs == quantized.size() ? runs : runs * 2 / 5);
  while (spent + 2 <= runs) {
    const auto worst = std::ranges::find_if(harms, [](const Harm& harm) { return harm.products.size() > 1; });
    if (worst == harms.end()) break;
    const std::vector<size_t> products = std::move(worst->products);
    harms.erase(worst);
    divide(products, std::min({kLaterParts, products.size(), runs - spent}));
  }
  return harms;
}

Recipe with_in_float(Recipe recipe, std::span<const size_t> products, const std::string& reason) {
  for (const size_t id : products) recipe.in_float.emplace(id, reason);
  return recipe;
}

}  // namespace octavo::quantization
