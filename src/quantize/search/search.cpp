#include "quantize/search/search.h"

#include <algorithm>
#include <array>

#include "compare/blame.h"
#include "quantize/phase.h"
#include "quantize/search/refinement.h"

namespace octavo::quantization {
namespace {

using calibrate::RangeMethod;
using Bar = Trials::Bar;
using MethodKind = RangeMethod::Kind;

constexpr std::array<RangeMethod, 5> kSearchedMethods{{
    {MethodKind::Max},
    {MethodKind::Mse},
    {.kind = MethodKind::Percentile, .percentile = 99.999, .spares_rare_values = true},
    {.kind = MethodKind::Percentile, .percentile = 99.99, .spares_rare_values = true},
    {.kind = MethodKind::Entropy, .spares_rare_values = true},
}};

void correct_bias(Recipe& recipe) { recipe.bias_correction = true; }

}  // namespace

Recipe default_recipe(Recipe start, const Steps& steps) {
  start.sites = {
      {MethodKind::Mse}, 0, steps.centring ? SiteSetting::Centring::Free : SiteSetting::Centring::None};
  start.bias_correction = steps.bias_correction;
  return start;
}

Search::Search(Quantizer& quantizer, Judge& judge, Pricer& pricer, Recipe start)
    : quantizer_(quantizer),
      pricer_(pricer),
      trials_(quantizer, judge, pricer, std::move(start)),
      meter_(quantizer, judge) {}

void Search::compare_methods(std::span<const RangeMethod> methods) {
  Progress progress("Trying recipes", std::ssize(methods));
  for (const RangeMethod& method : methods) {
    Recipe recipe = best();
    recipe.sites.method = method;
    trials_.attempt(recipe, Bar::Any);
    progress.advance();
  }
}

void Search::try_sites(std::span<const SiteSetting> settings) {
  // A loss that is foreseen from a few samples is often off by this much.
  constexpr double kTellingShare = 0.9;
  for (const SiteSetting& setting : settings) {
    Recipe recipe = best();
    recipe.sites = setting;
    if (!is_settled(setting)) {
      const double loss = trials_.attempt(recipe, Bar::WholeModel);
      was_passed_over_[{setting.smoothing, setting.centring}] |=
          loss < kTellingShare * trials_.best().score.loss();
    }
    if (progress_) progress_->advance();
  }
}

// Smoothing moves error into the weights, so better weights favour more of it. Any other map that has lost
// would lose again.
bool Search::is_settled(const SiteSetting& setting) const {
  const auto tried = was_passed_over_.find({setting.smoothing, setting.centring});
  return has_better_weights_ && setting.smoothing <= best().sites.smoothing &&
         tried != was_passed_over_.end() && !tried->second;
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
  if (!has_better_weights_ && best().sites.centring == SiteSetting::Centring::Full)
    try_change(true, [](Recipe& recipe) { recipe.fine_centring = true; });
  if (best().sites.smoothing == 0) return;
  const SiteSetting won = best().sites;
  settings.clear();
  for (const float smoothing : {0.25f, 0.75f, 1.0f})
    settings.push_back({won.method, smoothing, won.centring});
  try_sites(settings);
}

// Refinement changes a few sites, and only the layers around them are measured again.
double Search::current_loss(const Harm& harm) const {
  const auto has_changed = [&](size_t product) {
    return std::ranges::any_of(quantizer_.placement().sites_around(product), [&](size_t site) {
      return surveyed_.value().setting_of(site) != best().setting_of(site);
    });
  };
  return std::ranges::any_of(harm.products, has_changed) ? meter_.score_of(best(), harm.products).loss()
                                                         : harm.loss;
}

const std::vector<Harm>& Search::current_harms() {
  if (!surveyed_) {
    begin_phase(Phase::Surveying, "Measuring the harm of each layer");
    harms_ = meter_.survey(surveyed_.emplace(best()), meter_.effort().survey_runs);
  }
  for (Harm& harm : harms_) harm.loss = current_loss(harm);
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
  try_change(steps.bias_correction, [](Recipe& recipe) { recipe.activation_correction = true; });
  try_change(steps.compensated_rounding && quantizer_.has_moments(),
             [](Recipe& recipe) { recipe.weights.compensated_rounding = true; });
  try_change(steps.weight_clipping, [](Recipe& recipe) { recipe.weights.clipping = true; });
}

void Search::run(const Steps& steps, const std::optional<Budget>& budget) {
  // The methods twice, and up to nine maps twice.
  progress_.emplace("Trying recipes", 2 * (std::ssize(kSearchedMethods) + 9));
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
  has_better_weights_ = best() != before_weights;
  if (has_better_weights_) try_maps(steps);
  progress_.reset();
  Refinement refinement(quantizer_.placement(), trials_, meter_, steps);
  if (steps.refinement) {
    const std::vector<Harm>& harms = current_harms();
    begin_phase(Phase::Refining, "Refining the most harmful tensors");
    refinement.run(harms);
  }
  if (!budget) return;

  Spending spending(trials_, pricer_, *budget, base_ms, steps.float_layers);
  if (!spending.is_due()) return;
  const std::vector<Harm>& harms = current_harms();
  begin_phase(Phase::Spending, "Sharing out the time that accuracy may cost");
  const Recipe searched = best();
  spending.run(quantizer_.placement(), meter_, harms, unmapped);
  trials_.limit_to(std::max(budget->most_ms(base_ms), trials_.best().ms));
  // The layers that are now in float hid the errors of the others.
  const bool has_more_float = best().in_float.size() != searched.in_float.size();
  if (has_more_float) refinement.retry();
  // The budget may have gone back to a recipe from before the weights' steps, which cost no time.
  const bool has_gone_back =
      best().weights != searched.weights || best().activation_correction != searched.activation_correction;
  if (has_more_float || has_gone_back) try_weights(steps);
}

std::vector<std::string> Search::most_harmful() const {
  if (!surveyed_ || trials_.best().is_good()) return {};
  std::vector<Harm> harms;
  for (const Harm& harm : harms_) {
    if (harm.products.size() == 1 && !best().in_float.contains(harm.products[0]))
      harms.push_back({harm.products, current_loss(harm)});
  }
  std::ranges::stable_sort(harms, std::greater<>(), &Harm::loss);
  std::vector<std::string> names;
  for (const Harm& harm : harms) {
    if (harm.loss > 0 && names.size() < comparison::kMostNamed)
      names.push_back(quantizer_.placement().products[harm.products[0]].name);
  }
  return names;
}

}  // namespace octavo::quantization
