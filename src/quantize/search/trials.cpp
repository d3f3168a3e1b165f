#include "quantize/search/trials.h"

#include <algorithm>

#include "base/log.h"
#include "tasks/kept_answers.h"

namespace octavo::quantization {

bool Trial::keeps_answers() const {
  return std::ranges::all_of(score.evaluation.kept, [](const KeptAnswers& kept) {
    return kept.measure == "sqnr_db" || kept.value >= kept.good;
  });
}

bool Trial::is_good() const { return keeps_answers() && sqnr_db() >= tasks::kGoodSqnrDb; }

Trials::Trials(Quantizer& quantizer, Judge& judge, Pricer& pricer, Recipe start)
    : quantizer_(quantizer), judge_(judge), pricer_(pricer), best_{std::move(start)} {}

// Time must buy real accuracy, and more of it where the model is good already. The bar has a top, since the
// budget later takes back the maps that gain least.
double Trials::margin_for(const Trial& from, const Trial& to, Bar bar) const {
  constexpr double kDbAPercent = 0.1, kDbANode = 0.05;
  const double most = best_.is_good() ? 3 : 1;
  const double percent = 100 * (to.ms - from.ms) / pricer_.plain_ms();
  const double for_time = most * std::clamp(kDbAPercent * percent, 0.0, 1.0);
  // The estimates are those of Octavo's engine, which fuses nodes that may cost TensorRT a kernel.
  const int64_t nodes = to.extra_nodes - from.extra_nodes;
  if (nodes <= 0 || quantizer_.target().allows_zero_points) return for_time;
  return std::max(
      for_time, bar == Bar::WholeModel ? std::clamp(kDbANode * static_cast<double>(nodes), 1.0, most) : 0.5);
}

void Trials::record(Trial& trial, const std::string& name) {
  const Evaluation& evaluation = trial.score.evaluation;
  trial.entry = log_.size();
  log_.push_back({name.empty() ? trial.recipe.name() : name, trial.sqnr_db(), evaluation.overall.agreement,
                  false, trial.ms, evaluation.samples});
  for (const KeptAnswers& kept : evaluation.kept) {
    if (kept.measure == "detections_kept") log_.back().detections_kept = kept.value;
  }
  log_verbose("{:6.2f} dB, loss {:6.2f} dB on {} samples, {:.4g} ms, {} extra nodes: {}", trial.sqnr_db(),
              tasks::decibels(1, trial.score.loss()), evaluation.samples, trial.ms, trial.extra_nodes,
              log_.back().recipe);
}

void Trials::keep(Trial trial) {
  log_verbose("kept: {}", log_[trial.entry].recipe);
  // The last entry that was accepted is the result, so a return to an earlier one is entered again.
  if (log_[trial.entry].accepted) {
    log_.push_back(log_[trial.entry]);
    trial.entry = log_.size() - 1;
  }
  log_[trial.entry].accepted = true;
  best_ = std::move(trial);
  kept_.push_back(best_);
}

Trial Trials::priced(const Recipe& recipe) {
  const Candidate candidate = quantizer_.apply(recipe);
  return {recipe, {}, pricer_.ms(recipe, candidate.graph), candidate.extra_nodes};
}

Trial Trials::measure(const Recipe& recipe, const std::string& name) {
  const Candidate candidate = quantizer_.apply(recipe);
  Trial trial{recipe, judge_.score(candidate.graph), pricer_.ms(recipe, candidate.graph),
              candidate.extra_nodes};
  losses_[quantizer_.digest_of(candidate)] = trial.score.loss();
  record(trial, name);
  return trial;
}

double Trials::attempt(const Recipe& recipe, Bar bar, const std::string& name) {
  const Candidate candidate = quantizer_.apply(recipe);
  const auto [known, is_new] = losses_.try_emplace(quantizer_.digest_of(candidate));
  if (!is_new) return known->second;
  Trial trial{recipe, {}, pricer_.ms(recipe, candidate.graph), candidate.extra_nodes};
  if (trial.ms > most_ms_) return known->second = INFINITY;
  const bool is_open = kept_.empty() || bar == Bar::Any;
  const double margin_db = is_open ? 0 : margin_for(best_, trial, bar);
  trial.score =
      is_open ? judge_.score(candidate.graph) : judge_.race(candidate.graph, best_.score, margin_db);
  known->second = kept_.empty() ? trial.score.loss() : trial.score.loss_beside(best_.score);
  record(trial, name);
  if (kept_.empty() ||
      (is_open ? trial.score.loss() < best_.score.loss() : trial.score.beats(best_.score, margin_db)))
    keep(std::move(trial));
  return known->second;
}

}  // namespace octavo::quantization
