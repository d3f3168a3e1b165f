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
using MethodKind = RangeMethod::Kind;

constexpr std::array<RangeMethod, 5> kSearchedMethods{{{MethodKind::Max},
                                                       {MethodKind::Mse},
                                                       {MethodKind::Percentile, 99.999},
                                                       {MethodKind::Percentile, 99.99},
                                                       {MethodKind::Entropy}}};

}  // namespace

Steps Steps::without(std::span<const std::string> skipped) {
  static const std::map<std::string_view, bool Steps::*> by_name{
      {"bias-correction", &Steps::bias_correction},
      {"centring", &Steps::centring},
      {"smoothing", &Steps::smoothing},
      {"weight-clipping", &Steps::weight_clipping},
      {"compensated-rounding", &Steps::compensated_rounding},
      {"refinement", &Steps::refinement}};
  Steps steps;
  for (const std::string& name : skipped) {
    const auto found = by_name.find(name);
    if (found == by_name.end()) {
      fail_input(
          "'{}' is not a step; --skip takes bias-correction, centring, smoothing, weight-clipping, "
          "compensated-rounding and refinement",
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

Search::Search(Quantizer& quantizer, Judge& judge, Recipe start)
    : quantizer_(quantizer), judge_(judge), best_(std::move(start)) {}

// Extra nodes cost speed, so they must buy real accuracy. Where the model is accurate already, many must buy
// more: refinement usually finds the same gain in a few tensors.
double Search::margin_for(int64_t added_nodes, Bar bar) const {
  constexpr double kAccurateDb = 25, kDbANode = 0.05;
  if (added_nodes <= 0) return 0;
  if (bar != Bar::WholeModel) return 0.5;
  const bool is_accurate = best_score_.evaluation.overall.sqnr_db.value_or(0) >= kAccurateDb;
  return is_accurate ? std::clamp(kDbANode * static_cast<double>(added_nodes), 1.0, 3.0) : 1.0;
}

double Search::attempt(const Recipe& recipe, Bar bar, const std::string& name) {
  const Candidate candidate = quantizer_.apply(recipe);
  // Different recipes often give the same model: a step may have nothing to act on.
  const auto [known, is_new] = losses_.try_emplace(model_hash(candidate.graph));
  if (!is_new) return known->second;
  const comparison::Score score = judge_.score(candidate.graph);
  known->second = score.loss();
  const double margin_db = margin_for(candidate.extra_nodes - best_extra_nodes_, bar);
  const bool accepted = trials_.empty() || (bar == Bar::Any ? score.loss() < best_score_.loss()
                                                            : score.beats(best_score_, margin_db));

  const OutputScores& overall = score.evaluation.overall;
  trials_.push_back(
      {name.empty() ? recipe.name() : name, overall.sqnr_db.value_or(0), overall.agreement, accepted});
  log_verbose("{:6.2f} dB, loss {:6.2f} dB, {} extra nodes: {}{}", trials_.back().sqnr_db,
              tasks::decibels(1, score.loss()), candidate.extra_nodes, trials_.back().recipe,
              accepted ? " (kept)" : "");
  if (accepted) {
    best_ = recipe;
    best_score_ = score;
    best_extra_nodes_ = candidate.extra_nodes;
  }
  return score.loss();
}

void Search::compare_methods(std::span<const RangeMethod> methods) {
  for (const RangeMethod& method : methods) {
    Recipe recipe = best_;
    recipe.sites.method = method;
    attempt(recipe, Bar::Any);
  }
}

void Search::try_sites(std::span<const SiteSetting> settings) {
  Progress progress("Trying recipes", std::ssize(settings));
  for (const SiteSetting& setting : settings) {
    Recipe recipe = best_;
    recipe.sites = setting;
    attempt(recipe, Bar::WholeModel);
    progress.advance();
  }
}

void Search::try_methods() {
  std::vector<SiteSetting> settings;
  settings.reserve(kSearchedMethods.size());
  for (const RangeMethod& method : kSearchedMethods)
    settings.push_back({method, best_.sites.smoothing, best_.sites.centring});
  try_sites(settings);
}

// Smoothing changes the shape of the tails, so the method that won without it is no guide: it is tried with
// two.
void Search::try_maps(const Steps& steps) {
  std::vector<SiteSetting> settings;
  for (const auto centring :
       {best_.sites.centring, steps.centring ? SiteSetting::Centring::Full : best_.sites.centring}) {
    settings.push_back({best_.sites.method, 0, centring});
    for (const MethodKind method : {MethodKind::Max, MethodKind::Mse}) {
      if (steps.smoothing) settings.push_back({{method}, 0.5f, centring});
    }
  }
  try_sites(settings);
  if (best_.sites.smoothing == 0) return;
  const SiteSetting won = best_.sites;
  settings.clear();
  for (const float smoothing : {0.25f, 0.75f, 1.0f})
    settings.push_back({won.method, smoothing, won.centring});
  try_sites(settings);
}

// Maps that need no extra node go first, so that the others must earn their nodes against them.
void Search::refine_map(size_t site, const Steps& steps) {
  using Centring = SiteSetting::Centring;
  const SiteSetting start = best_.setting_of(site);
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
  if (trials_.size() >= last_trial_) return INFINITY;
  Recipe recipe = best_;
  recipe.refined[site] = setting;
  if (setting == recipe.sites) recipe.refined.erase(site);
  return attempt(recipe, Bar::OneTensor,
                 fmt::format("{} for {}", setting.name(), quantizer_.placement().sites[site].tensor));
}

void Search::refine(const Steps& steps) {
  // Counted in work, not in seconds, so that the same inputs give the same file.
  constexpr double kMacBudget = 8e12;
  const Placement& placement = quantizer_.placement();
  const auto budget = static_cast<int64_t>(
      std::clamp(kMacBudget / static_cast<double>(placement.macs * judge_.size() + 1), 8.0, 64.0));
  last_trial_ = trials_.size() + budget;

  announce_phase("Refining the most harmful tensors");
  std::vector<size_t> sites;
  for (const Harm& harm : measure_harm(quantizer_, judge_, best_)) {
    for (const size_t product : harm.products) {
      if (std::ranges::count(sites, placement.products[product].site) == 0)
        sites.push_back(placement.products[product].site);
    }
  }
  Progress progress("Refining tensors", budget);
  for (const size_t site : sites) {
    const size_t before = trials_.size();
    refine_map(site, steps);
    // One method that clips less, and one that clips more.
    SiteSetting setting = best_.setting_of(site);
    for (const RangeMethod& method :
         {kSearchedMethods[setting.method.kind == MethodKind::Max ? 1 : 0], kSearchedMethods[3]}) {
      setting.method = method;
      attempt_for(site, setting);
    }
    progress.advance(static_cast<int64_t>(trials_.size() - before));
  }
}

void Search::run(const Steps& steps) {
  const auto try_change = [&](bool allowed, auto change) {
    Recipe recipe = best_;
    change(recipe);
    if (allowed) attempt(recipe, Bar::WholeModel);
  };
  const auto correct_bias = [](Recipe& recipe) { recipe.bias_correction = true; };
  try_methods();
  try_change(steps.bias_correction, correct_bias);
  try_change(steps.centring && !quantizer_.target().allows_zero_points,
             [](Recipe& recipe) { recipe.sites.centring = SiteSetting::Centring::Free; });
  try_maps(steps);
  try_methods();
  // Errors in the weights and in the activations each hide the other, so a gain on one side reopens the
  // other.
  const Recipe before_weights = best_;
  try_change(steps.bias_correction, correct_bias);
  try_change(steps.compensated_rounding && quantizer_.has_moments(),
             [](Recipe& recipe) { recipe.weights.compensated_rounding = true; });
  try_change(steps.weight_clipping, [](Recipe& recipe) { recipe.weights.clipping = true; });
  if (best_.weights != before_weights.weights || best_.bias_correction != before_weights.bias_correction)
    try_maps(steps);
  if (steps.refinement) refine(steps);
}

}  // namespace octavo::quantization
