#include "quantize/verdict.h"
#include "tasks/custom_metric.h"
#include "tasks/evaluation.h"
#include "tasks/kept_answers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace octavo::quantization {
namespace {

// One sentence for each metric that fell too far. With none named, it is top-1.
std::vector<std::string> drops_beyond(const Evaluation& evaluation, double max_drop) {
  constexpr double kRoundingSlack = 1e-9;
  std::vector<TaskScore> scores = evaluation.metrics;
  if (const OutputScores& overall = evaluation.overall; scores.empty() && overall.top1)
    scores.push_back({.metric = "top-1", .value = *overall.top1, .reference = overall.reference_top1});
  std::vector<std::string> drops;
  for (const TaskScore& score : scores) {
    if (!score.reference || *score.reference - score.value <= max_drop + kRoundingSlack) continue;
    if (tasks::is_custom_metric(score.metric) || score.cosine_min) {
      drops.push_back(fmt::format("{} fell from {:.4g} to {:.4g}, by more than {}", score.metric,
                                  *score.reference, score.value, max_drop));
      continue;
    }
    const bool in_db = score.metric == "psnr";
    drops.push_back(fmt::format("{0} fell from {1:.2f}{3} to {2:.2f}{3}, by more than {4} {5}", score.metric,
                                *score.reference, score.value, in_db ? " dB" : "%", max_drop,
                                in_db ? "dB" : "points"));
  }
  return drops;
}

std::string loss_in_words(const KeptAnswers& kept, int64_t samples) {
  const auto interval = [&](int decimals) {
    return fmt::format("(95% interval on {} samples: {:.{}f} to {:.{}f}; good is {:g} or more)", samples,
                       kept.low, decimals, kept.high, decimals, kept.good);
  };
  if (kept.measure == "sqnr_db") {
    return fmt::format("the error in output '{}' is {:.0f}% of its size, an SQNR of {:.1f} dB {}",
                       kept.output, 100 * std::pow(10, -kept.value / 20), kept.value, interval(1));
  }
  if (kept.measure == "cosine") {
    return fmt::format(
        "the embeddings in '{}' have turned away from the float model's, to a mean cosine of {:.4f} {}",
        kept.output, kept.value, interval(4));
  }
  const char* lost = kept.measure == "detections_kept" ? "confident detections"
                     : kept.measure == "mask_kept"     ? "masks, background aside,"
                                                       : "choices of class";
  return fmt::format("{:.1f}% of the float model's {} are lost in '{}', and {:.1f}% kept {}",
                     100 - kept.value, lost, kept.output, kept.value, interval(1));
}

bool is_open_question(const KeptAnswers& kept) {
  return kept.measure != "sqnr_db" && kept.low < kept.good && kept.value >= kept.good;
}

}  // namespace

std::optional<double> Requirements::target_for(const std::string& output) const {
  for (const std::string& key : {output, std::string()}) {
    if (min_sqnr_db.contains(key)) return min_sqnr_db.at(key);
  }
  return std::nullopt;
}

bool Requirements::meets_sqnr_targets(const Evaluation& evaluation) const {
  return std::ranges::all_of(evaluation.outputs, [&](const auto& output) {
    const auto target = target_for(output.first);
    return !target || !output.second.sqnr_db || *output.second.sqnr_db >= *target;
  });
}

// Both sets of samples vary by chance. The least margin covers what writing the file changes, and the
// greatest keeps one odd sample from sending every layer to float.
bool Requirements::promises_sqnr_targets(const Evaluation& evaluation, int64_t other_samples) const {
  constexpr double kErrorsFor95Percent = 1.65, kLeastMarginDb = 0.1, kGreatestMarginDb = 3;
  const double errors = kErrorsFor95Percent * std::sqrt(1 + static_cast<double>(evaluation.samples) /
                                                                static_cast<double>(other_samples));
  Evaluation cautious = evaluation;
  for (auto& [name, scores] : cautious.outputs) {
    if (scores.sqnr_db)
      *scores.sqnr_db -=
          std::clamp(errors * scores.sqnr_error_db.value_or(0), kLeastMarginDb, kGreatestMarginDb);
  }
  return meets_sqnr_targets(cautious);
}

bool Requirements::meets_max_drop(const Evaluation& evaluation) const {
  return !max_drop || drops_beyond(evaluation, *max_drop).empty();
}

std::vector<std::string> Requirements::failures(const Evaluation& evaluation) const {
  std::vector<std::string> found;
  for (const auto& [name, scores] : evaluation.outputs) {
    const auto target = target_for(name);
    if (scores.sqnr_db && *scores.sqnr_db < target.value_or(kFloorDb)) {
      // Rounded down, or a near miss would seem to equal the bound.
      found.push_back(fmt::format("output '{}' has an SQNR of {:.1f} dB, under {} of {} dB", name,
                                  std::floor(10 * *scores.sqnr_db) / 10, target ? "the target" : "the floor",
                                  target.value_or(kFloorDb)));
    }
    if (scores.spread && *scores.spread < kLeastSpread) {
      found.push_back(fmt::format(
          "output '{}' has collapsed: its values spread only {:.0f}% as widely as the float model's", name,
          100 * *scores.spread));
    }
  }
  if (max_drop) std::ranges::move(drops_beyond(evaluation, *max_drop), std::back_inserter(found));
  return found;
}

std::vector<std::string> losses_of(const QuantizeResult& result) {
  std::vector<std::string> losses;
  for (const KeptAnswers& kept : result.evaluation.kept) {
    if (kept.value < kept.good && (result.passed() || kept.measure != "sqnr_db"))
      losses.push_back(loss_in_words(kept, result.evaluation.samples));
  }
  return losses;
}

// A detector's SQNR is mostly that of its boxes, and says little of its scores.
bool may_hide_loss(const Evaluation& evaluation) {
  const bool is_noisy = evaluation.overall.sqnr_db.value_or(INFINITY) < tasks::kGoodSqnrDb;
  return std::ranges::any_of(evaluation.kept, [&](const KeptAnswers& kept) {
    return is_open_question(kept) && (is_noisy || kept.measure == "detections_kept");
  });
}

std::vector<std::string> losses_proved_by(const Evaluation& fitted, const Evaluation& verdict) {
  std::vector<std::string> losses;
  for (const KeptAnswers& kept : fitted.kept) {
    const bool was_open = std::ranges::any_of(verdict.kept, [&](const KeptAnswers& first) {
      return first.output == kept.output && first.measure == kept.measure && is_open_question(first);
    });
    if (was_open && kept.high < kept.good)
      losses.push_back(
          fmt::format("the verdict's {} samples hide a loss. Even on samples that were fitted on, {}",
                      verdict.samples, loss_in_words(kept, fitted.samples)));
  }
  return losses;
}

std::string verdict_on(const QuantizeResult& result, bool has_hidden_loss, bool has_gaps) {
  const auto falls_short = [&](double KeptAnswers::* figure) {
    return std::ranges::any_of(result.evaluation.kept,
                               [&](const KeptAnswers& kept) { return kept.*figure < kept.good; });
  };
  if (!result.passed()) return "rejected";
  if (!result.verified) return "unverified";
  if (has_hidden_loss || falls_short(&KeptAnswers::value)) return "degraded";
  return has_gaps || falls_short(&KeptAnswers::low) ? "unsure" : "good";
}

std::vector<std::string> doubts_about(const QuantizeResult& result, int64_t classes) {
  constexpr double kWidestGapDb = 6;
  // With a few dozen samples, luck alone can score a few times chance.
  constexpr double kTimesChance = 3, kAboveCoinToss = 60;
  const OutputScores& scores = result.evaluation.overall;
  std::vector<std::string> doubts;
  if (scores.reference_top1 && classes > 0 &&
      *scores.reference_top1 <
          std::min(kTimesChance * 100 / static_cast<double>(classes) + 1, kAboveCoinToss)) {
    doubts.push_back(
        fmt::format("the float model itself scores only {:.1f}%, which is near chance. Check the labels' "
                    "numbering, and that --preprocess is what the model was trained with",
                    *scores.reference_top1));
  }
  if (doubts.empty()) doubts = tasks::doubts_about(result.evaluation);
  const auto chosen = std::find_if(result.trials.rbegin(), result.trials.rend(),
                                   [](const RecipeTrial& trial) { return trial.accepted; });
  if (chosen != result.trials.rend() && scores.sqnr_db && *scores.sqnr_db < chosen->sqnr_db - kWidestGapDb) {
    doubts.push_back(
        fmt::format("the recipe scored {:.1f} dB on the samples that chose it, but {:.1f} dB on others, so "
                    "its ranges miss values that occur. Give more samples",
                    chosen->sqnr_db, *scores.sqnr_db));
  }
  return doubts;
}

}  // namespace octavo::quantization
