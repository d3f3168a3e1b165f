#include "quantize/search/refinement.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/progress.h"
#include "quantize/recovery/smoothing.h"

namespace octavo::quantization {
namespace {

// Whether one strength of smoothing gives the site other factors than another.
bool has_strengths(const Placement& placement, size_t site) {
  std::vector<const Product*> readers;
  for (const Reader& reader : placement.sites[site].readers) {
    if (reader.kind == Reader::Kind::Product) readers.push_back(&placement.products[reader.product]);
  }
  return strength_for(readers, 0.5f) != 1;
}

}  // namespace

Refinement::Refinement(const Placement& placement, Trials& trials, const HarmMeter& meter, const Steps& steps)
    : placement_(placement),
      trials_(trials),
      meter_(meter),
      steps_(steps),
      runs_left_(meter.effort().refinement_runs) {}

double Refinement::try_setting(Subject& subject, const SiteSetting& setting) {
  if (setting == pending_.recipe.setting_of(subject.site)) return subject.score.loss();
  if (runs_left_ <= 0) return INFINITY;
  --runs_left_;
  Recipe recipe = pending_.recipe;
  recipe.set(subject.site, setting);
  const comparison::Score score = meter_.score_of(recipe, subject.products, setting.name());
  // The cure of one sample's large error is never beyond chance, though it may be most of the loss.
  constexpr double kTellingShare = 0.5;
  if (!score.beats(subject.score) && score.loss() > kTellingShare * subject.score.loss()) return score.loss();

  Trial trial = trials_.priced(recipe);
  const double gain = subject.score.loss() - score.loss(), before = loss_ - gain_;
  // The harms were measured in groups, and so need not hold all of this gain.
  if (gain < before &&
      tasks::decibels(before, before - gain) < trials_.margin_for(pending_, trial, Trials::Bar::OneTensor))
    return score.loss();
  pending_ = std::move(trial);
  gain_ += gain;
  subject.score = score;
  if (std::ranges::count(changed_, subject.site) == 0) changed_.push_back(subject.site);
  return score.loss();
}

// It goes on in one direction while the loss keeps falling. Less comes first, since none may save a node.
void Refinement::try_smoothing(Subject& subject) {
  const SiteSetting start = pending_.recipe.setting_of(subject.site);
  const double start_loss = subject.score.loss();
  std::vector<float> strengths =
      start.smoothing == 0 ? std::vector{0.0f, 0.5f, 1.0f} : std::vector{0.0f, 0.25f, 0.5f, 0.75f, 1.0f};
  if (!has_strengths(placement_, subject.site))
    strengths = {0.0f, start.smoothing == 0 ? 0.5f : start.smoothing};
  const int64_t from = std::ranges::find(strengths, start.smoothing) - strengths.begin();
  for (const int64_t step : {-1, 1}) {
    double previous = start_loss;
    for (int64_t i = from + step; i >= 0 && i < std::ssize(strengths); i += step) {
      const double loss = try_setting(subject, {start.method, strengths[i], start.centring});
      if (loss >= previous) break;
      previous = loss;
    }
    if (subject.score.loss() < start_loss) return;
  }
}

void Refinement::refine(size_t site) {
  using Kind = calibrate::RangeMethod::Kind;
  Subject subject{site, placement_.writers_following(site)};
  for (const Reader& reader : placement_.sites[site].readers) subject.products.push_back(reader.product);
  std::erase_if(subject.products, [&](size_t id) { return pending_.recipe.in_float.contains(id); });
  const auto current = [&] { return pending_.recipe.setting_of(site); };
  subject.score = meter_.score_of(pending_.recipe, subject.products, current().name());
  --runs_left_;

  if (steps_.smoothing) try_smoothing(subject);
  if (steps_.centring && current().centring != SiteSetting::Centring::Full) {
    // Without its offset, a channel's range is another, so smoothing may gain only now.
    try_setting(subject, {current().method, current().smoothing, SiteSetting::Centring::Full});
    if (steps_.smoothing && current().smoothing == 0)
      try_setting(subject, {current().method, 0.5f, SiteSetting::Centring::Full});
  }
  // One method that clips less, and one that clips more.
  const Kind milder = current().method.kind == Kind::Max ? Kind::Mse : Kind::Max;
  try_setting(subject, {{milder}, current().smoothing, current().centring});
  try_setting(
      subject,
      {{.kind = Kind::Percentile, .spares_rare_values = true}, current().smoothing, current().centring});
}

// The few samples that a change was measured on may have lacked the peaks that its method clips.
void Refinement::confirm_maps_alone() {
  Recipe recipe = pending_.recipe;
  for (const size_t site : changed_) {
    SiteSetting setting = recipe.setting_of(site);
    if (setting.method.kind != calibrate::RangeMethod::Kind::Max)
      setting.method = trials_.best().recipe.setting_of(site).method;
    recipe.set(site, setting);
  }
  trials_.attempt(recipe, Trials::Bar::Any, "the same, with no more clipping");
}

void Refinement::confirm() {
  if (changed_.empty()) return;
  const size_t first = changed_.front();
  std::string name =
      fmt::format("{} for {}", pending_.recipe.setting_of(first).name(), placement_.sites[first].tensor);
  if (changed_.size() > 1) name = fmt::format("other settings for {} tensors", changed_.size());
  trials_.attempt(pending_.recipe, Trials::Bar::Any, name);
  if (trials_.best().recipe == pending_.recipe) {
    loss_ -= gain_;
  } else {
    confirm_maps_alone();
    const Recipe& best = trials_.best().recipe;
    for (const size_t site : changed_)
      unconfirmed_[site] = {best.setting_of(site), pending_.recipe.setting_of(site)};
  }
  pending_ = trials_.best();
  changed_.clear();
  gain_ = 0;
}

void Refinement::retry() {
  pending_ = trials_.best();
  for (const auto& [site, change] : std::exchange(unconfirmed_, {})) {
    if (pending_.recipe.setting_of(site) != change.first) continue;
    pending_.recipe.set(site, change.second);
    changed_.push_back(site);
  }
  confirm();
}

void Refinement::run(std::span<const Harm> harms) {
  // A smaller share of the loss would not show in the whole model.
  constexpr double kVisibleGain = 0.08;
  for (const Harm& harm : harms) loss_ += harm.loss;
  pending_ = trials_.best();
  Progress progress("Refining tensors", runs_left_);
  std::set<size_t> seen;
  for (const Harm& harm : harms) {
    for (const size_t product : harm.products) {
      const int64_t before = runs_left_;
      for (const size_t site : placement_.sites_around(product)) {
        if (runs_left_ > 1 && seen.insert(site).second) refine(site);
      }
      if (gain_ >= kVisibleGain * loss_) confirm();
      progress.advance(before - runs_left_);
    }
  }
  confirm();
}

}  // namespace octavo::quantization
