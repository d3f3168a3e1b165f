#include "quantize/search/search.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "quantize/phase.h"

namespace octavo::quantization {
namespace {

using calibrate::RangeMethod;
using Bar = Trials::Bar;
using MethodKind = RangeMethod::Kind;

constexpr std::array<RangeMethod, 5> kSearchedMethods{{{MethodKind::Max},
                                                       {MethodKind::Mse},
                                                       {MethodKind::Percentile, 99.999},
                                                       {MethodKind::Percentile, 99.99},
                                                       {MethodKind::Entropy}}};

void correct_bias(Recipe& recipe) { recipe.bias_correction = true; }

}  // namespace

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

Recipe default_recipe(Recipe start, const Steps& steps) {
  start.sites = {
      {MethodKind::Mse}, 0, steps.centring ? SiteSetting::Centring::Free : SiteSetting::Centring::None};
  start.bias_correction = steps.bias_correction;
  return start;
}

Search::Search(Quantizer& quantizer, Judge& judge, Pricer& pricer, Recipe start)
    : quantizer_(quantizer),
      judge_(judge),
      pricer_(pricer),
      trials_(quantizer, judge, pricer, std::move(start)),
      meter_(quantizer, judge) {}

void Search::compare_methods(std::span<const RangeMethod> methods) {
  for (const RangeMethod& method : methods) {
    Recipe recipe = best();
    recipe.sites.method = method;
    trials_.attempt(recipe, Bar::Any);
  }
}

void Search::try_sites(std::span<const SiteSetting> settings) {
  Progress progress("Trying recipes", std::ssize(settings));
  for (const SiteSetting& setting : settings) {
    Recipe recipe = best();
    recipe.sites = setting;
    trials_.attempt(recipe, Bar::WholeModel);
    progress.advance();
  }
}

void Search::try_methods() {
  std::vector<SiteSetting> settings;
  settings.reserve(kSearchedMethods.size());
  for (const RangeMethod& method : kSearchedMethods)
    settings.push_back({method, best().sites.smoothing, best().sites.centring});
  try_sites(settings);
}

// Smoothing changes the shape of the tails, so the method that won without it is no guide: it is tried with
// two.
void Search::try_maps(const Steps& steps) {
  std::vector<SiteSetting> settings;
  for (const auto centring :
       {best().sites.centring, steps.centring ? SiteSetting::Centring::Full : best().sites.centring}) {
    settings.push_back({best().sites.method, 0, centring});
    for (const MethodKind method : {MethodKind::Max, MethodKind::Mse}) {
      if (steps.smoothing) settings.push_back({{method}, 0.5f, centring});
    }
  }
  try_sites(settings);
  if (best().sites.smoothing == 0) return;
  const SiteSetting won = best().sites;
  settings.clear();
  for (const float smoothing : {0.25f, 0.75f, 1.0f})
    settings.push_back({won.method, smoothing, won.centring});
  try_sites(settings);
}

// Maps that need no extra node go first, so that the others must earn their nodes against them.
void Search::refine_map(size_t site, const Steps& steps) {
  using Centring = SiteSetting::Centring;
  const SiteSetting start = best().setting_of(site);
  for (const Centring centring : {start.centring, steps.centring ? Centring::Full : start.centring}) {
    // More smoothing is worth a trial only while the loss keeps falling.
    double previous = INFINITY;
    for (const float smoothing : {0.0f, 0.5f, 1.0f}) {
      if (smoothing > 0 && !steps.smoothing) break;
      const double loss = attempt_for(site, {start.method, smoothing, centring});
      if (loss >= previous) break;
      previous = loss;
    }
  }
}

double Search::attempt_for(size_t site, const SiteSetting& setting) {
  if (trials().size() >= last_trial_) return INFINITY;
  Recipe recipe = best();
  recipe.set(site, setting);
  return trials_.attempt(recipe, Bar::OneTensor,
                         fmt::format("{} for {}", setting.name(), quantizer_.placement().sites[site].tensor));
}

void Search::refine(const Steps& steps) {
  // Counted in work, not in seconds, so that the same inputs give the same file.
  constexpr double kMacBudget = 8e12;
  const Placement& placement = quantizer_.placement();
  const auto budget = static_cast<int64_t>(
      std::clamp(kMacBudget / static_cast<double>(placement.macs * judge_.size() + 1), 8.0, 64.0));
  last_trial_ = trials().size() + budget;

  announce_phase("Refining the most harmful tensors");
  std::vector<size_t> sites;
  for (const Harm& harm : current_harms()) {
    for (const size_t product : harm.products) {
      if (std::ranges::count(sites, placement.products[product].site) == 0)
        sites.push_back(placement.products[product].site);
    }
  }
  Progress progress("Refining tensors", budget);
  for (const size_t site : sites) {
    const size_t before = trials().size();
    refine_map(site, steps);
    // One method that clips less, and one that clips more.
    SiteSetting setting = best().setting_of(site);
    for (const RangeMethod& method :
         {kSearchedMethods[setting.method.kind == MethodKind::Max ? 1 : 0], kSearchedMethods[3]}) {
      setting.method = method;
      attempt_for(site, setting);
    }
    progress.advance(static_cast<int64_t>(trials().size() - before));
  }
}

// Refinement changes a few sites, and only their readers are measured again.
const std::vector<Harm>& Search::current_harms() {
  if (!surveyed_) harms_ = meter_.survey(surveyed_.emplace(best()));
  const auto has_changed = [&](size_t product) {
    const size_t site = quantizer_.placement().products[product].site;
    return surveyed_->setting_of(site) != best().setting_of(site);
  };
  for (Harm& harm : harms_) {
    if (std::ranges::any_of(harm.products, has_changed)) harm.loss = meter_.loss_of(best(), harm.products);
  }
  surveyed_ = best();
  return harms_;
}

void Search::try_change(bool is_allowed, void (*change)(Recipe&)) {
  Recipe recipe = best();
  change(recipe);
  if (is_allowed && recipe != best()) trials_.attempt(recipe, Bar::WholeModel);
}

void Search::try_weights(const Steps& steps) {
  try_change(steps.bias_correction, correct_bias);
  try_change(steps.compensated_rounding && quantizer_.has_moments(),
             [](Recipe& recipe) { recipe.weights.compensated_rounding = true; });
  try_change(steps.weight_clipping, [](Recipe& recipe) { recipe.weights.clipping = true; });
}

void Search::run(const Steps& steps, const std::optional<Budget>& budget) {
  try_methods();
  const double base_ms = trials_.kept().front().ms;
  try_change(steps.bias_correction, correct_bias);
  try_change(steps.centring && !quantizer_.target().allows_zero_points,
             [](Recipe& recipe) { recipe.sites.centring = SiteSetting::Centring::Free; });
  const SiteSetting unmapped = best().sites;
  try_maps(steps);
  try_methods();
  // Errors in the weights and in the activations each hide the other, so a gain on one side reopens the
  // other.
  const Recipe before_weights = best();
  try_weights(steps);
  if (best() != before_weights) try_maps(steps);
  if (steps.refinement) refine(steps);
  if (!budget) return;

  Spending spending(trials_, pricer_, *budget, base_ms, steps.float_layers);
  if (!spending.is_due()) return;
  announce_phase("Sharing out the time that accuracy may cost");
  const size_t in_float = best().in_float.size();
  spending.run(quantizer_.placement(), meter_, current_harms(), unmapped);
  // The layers that are now in float hid the errors of the others.
  trials_.limit_to(std::max(budget->most_ms(base_ms), trials_.best().ms));
  if (best().in_float.size() > in_float) try_weights(steps);
}

}  // namespace octavo::quantization
