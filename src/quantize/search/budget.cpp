#include "quantize/search/budget.h"

#include <algorithm>
#include <cmath>

#include "tasks/kept_answers.h"

namespace octavo::quantization {
namespace {

// What the default budget may cost a model that stays good, and one that does not.
constexpr double kGoodSlackDb = 3, kShortSlackDb = 1;
// The share of the loss that a map must remove for each share of the time, in the same two cases.
constexpr double kGoodMapRate = 3, kShortMapRate = 1;

double power_ratio(double decibels) { return std::pow(10, decibels / 10); }

}  // namespace

Spending::Spending(Trials& trials, Pricer& pricer, const Budget& budget, double base_ms, bool may_float)
    : trials_(trials),
      pricer_(pricer),
      searched_(trials.best()),
      base_ms_(base_ms),
      most_ms_(budget.most_ms(base_ms)),
      is_firm_(budget.is_firm),
      may_float_(may_float && !searched_.is_good()) {}

// A large budget is no reason to waste more than the default would.
bool Spending::takes_at_most(double share, double ms) const {
  return ms <= base_ms_ + share * (std::min(most_ms_, Budget().most_ms(base_ms_)) - base_ms_);
}

bool Spending::is_due() const { return may_float_ || !is_lean(searched_.ms); }

// It gives up as little of the searched setting as will leave half of the budget to share out.
SiteSetting Spending::lean_setting(const SiteSetting& unmapped) const {
  const SiteSetting& won = searched_.recipe.sites;
  Recipe recipe = searched_.recipe;
  recipe.refined.clear();
  for (const SiteSetting& setting : {won, SiteSetting{won.method, won.smoothing, unmapped.centring},
                                     SiteSetting{unmapped.method, 0, won.centring}, unmapped}) {
    recipe.sites = setting;
    const double ms = pricer_.ms(recipe);
    if (setting == won ? is_lean(ms) : takes_at_most(0.5, ms)) return setting;
  }
  return {unmapped.method};
}

// It aims a little beyond good, since the gains are foreseen only roughly.
double Spending::good_share() const {
  constexpr double kMarginDb = 0.5;
  if (!may_float_) return INFINITY;
  return searched_.keeps_answers() ? power_ratio(searched_.sqnr_db() - tasks::kGoodSqnrDb - kMarginDb) : 0;
}

// The first trial has no maps, so one always fits.
Trial Spending::best_that_fits(Trial allocated) const {
  for (const Trial& trial : trials_.kept()) {
    if (fits(trial.ms) && (!fits(allocated.ms) || trial.score.loss() < allocated.score.loss()))
      allocated = trial;
  }
  return allocated;
}

bool Spending::is_better_buy(const Trial& trial) const {
  if (trial.ms >= searched_.ms) return trial.score.loss() < searched_.score.loss();
  return (trial.is_good() || !searched_.is_good()) &&
         !searched_.score.beats(trial.score, trials_.margin_for(trial, searched_, Trials::Bar::OneTensor));
}

bool Spending::is_nearly_as_accurate(const Trial& trial) const {
  if (searched_.is_good() && !trial.is_good()) return false;
  return trial.score.loss() <=
         searched_.score.loss() * power_ratio(trial.is_good() ? kGoodSlackDb : kShortSlackDb);
}

void Spending::run(const Placement& placement, const HarmMeter& meter, std::span<const Harm> harms,
                   const SiteSetting& unmapped) {
  const bool is_over = !fits(searched_.ms);
  Allocation allocation(placement, pricer_, meter, searched_.recipe, harms,
                        {is_lean(searched_.ms) ? std::nullopt : std::optional(lean_setting(unmapped)),
                         good_share(), searched_.is_good() ? kGoodMapRate : kShortMapRate});
  const Recipe allocated = allocation.spend(most_ms_);
  const auto name = [&](const Recipe& recipe, const char* text) {
    const size_t count = recipe.in_float.size() - searched_.recipe.in_float.size();
    return count > 0 ? fmt::format("{}, with {} in float", text, count) : text;
  };
  if (!is_over) {
    if (allocated == searched_.recipe) return;
    const bool is_same = allocated.refined == searched_.recipe.refined;
    Trial trial = trials_.measure(allocated, name(allocated, is_same ? "the same settings" : "fewer maps"));
    if (is_better_buy(trial)) trials_.keep(std::move(trial));
    return;
  }

  Trial within = best_that_fits(trials_.measure(allocated, name(allocated, "fewer maps")));
  if (is_firm_ || is_nearly_as_accurate(within)) return trials_.keep(std::move(within));
  // A slow model is better than a poor one, so the budget gives way, but only as far as it has to.
  const Recipe further = allocation.spend(searched_.ms, power_ratio(kShortSlackDb / 2));
  if (further == allocated || pricer_.ms(further) >= searched_.ms) return;
  Trial beyond = trials_.measure(further, name(further, "fewer maps, beyond the budget"));
  if (is_nearly_as_accurate(beyond)) trials_.keep(std::move(beyond));
}

}  // namespace octavo::quantization
