#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "octavo/report.h"
#include "report/figures.h"
#include "report/table.h"
#include "tensor/shape.h"

namespace octavo {
namespace {

using report::figure;
using report::share_text;
using report::Table;

// A caller's own metric has no unit that is known here.
const char* unit_of(const TaskScore& score) {
  if (score.metric == "psnr") return " dB";
  return score.metric == "top1" || score.metric == "miou" || score.metric == "map" ? "%" : "";
}

std::string cosine_text(double cosine) { return fmt::format("{:.5f}", cosine); }

std::string metrics_table(const std::vector<TaskScore>& scores) {
  Table table({"metric", "output", "truth", ">score", ">reference", ">at IoU 0.5", ">detections kept",
               ">worst sample"});
  for (const TaskScore& score : scores) {
    if (score.cosine_min) {
      table.add({score.metric, score.output, "reference", cosine_text(score.value), "", "", "",
                 cosine_text(*score.cosine_min)});
      continue;
    }
    const char* unit = unit_of(score);
    table.add({score.metric, score.output, score.labelled ? "labels" : "reference", figure(score.value, unit),
               figure(score.reference, unit), figure(score.map50, unit), figure(score.detections_kept, unit),
               ""});
  }
  return table.text("  ");
}

std::string kept_table(const std::vector<KeptAnswers>& answers) {
  Table table({"output", "judged by", ">result", ">95% interval", ">good from"});
  for (const KeptAnswers& kept : answers) {
    const bool in_db = kept.measure == "sqnr_db";
    const auto text = [&](double value) {
      return kept.measure == "cosine" ? cosine_text(value) : figure(value, in_db ? " dB" : "%");
    };
    std::string measure = in_db ? "SQNR" : kept.measure;
    std::ranges::replace(measure, '_', ' ');
    table.add(
        {kept.output, measure, text(kept.value), text(kept.low) + " to " + text(kept.high), text(kept.good)});
  }
  return table.text("  ");
}

// The largest element of an embedding means nothing, so neither does agreement on it.
bool is_embedding(const Evaluation& evaluation, const std::string& output) {
  return std::ranges::any_of(evaluation.kept, [&](const KeptAnswers& kept) {
    return kept.output == output && kept.measure == "cosine";
  });
}

std::string scores_table(const Evaluation& evaluation) {
  Table table({"output", ">top-1", ">top-5", ">reference top-1", ">agreement", ">SQNR", ">other shape"});
  bool has_scores = false;
  for (const auto& [name, scores] : evaluation.outputs) {
    if (!scores.top1 && !scores.agreement && !scores.sqnr_db && scores.mismatched_samples == 0) continue;
    has_scores = true;
    table.add({name, figure(scores.top1, "%"), figure(scores.top5, "%"), figure(scores.reference_top1, "%"),
               is_embedding(evaluation, name) ? "" : figure(scores.agreement, "%"),
               figure(scores.sqnr_db, " dB"),
               scores.mismatched_samples > 0 ? fmt::format("{} samples", scores.mismatched_samples) : ""});
  }
  return (has_scores ? table.text("  ") : "") +
         (evaluation.metrics.empty() ? "" : metrics_table(evaluation.metrics)) +
         (evaluation.kept.empty() ? "" : kept_table(evaluation.kept));
}

// A short list is shown whole, and a search as the steps that it kept.
std::string trials_table(const std::vector<RecipeTrial>& trials, const Evaluation& verdict) {
  const bool classifies = std::ranges::any_of(verdict.outputs, [&](const auto& output) {
    return output.second.agreement && !is_embedding(verdict, output.first);
  });
  constexpr size_t kMostShown = 8;
  const bool whole =
      trials.size() <= kMostShown && std::ranges::all_of(trials, [&](const RecipeTrial& trial) {
        return trial.samples == trials[0].samples;
      });
  Table table({"recipe", ">SQNR", ">agreement", ">detections kept", ">estimated ms"});
  for (const RecipeTrial& trial : trials) {
    if (whole || trial.accepted)
      table.add({trial.recipe, figure(trial.sqnr_db, " dB"), classifies ? figure(trial.agreement, "%") : "",
                 figure(trial.detections_kept, "%"), fmt::format("{:#.4g}", trial.estimated_ms)});
  }
  return fmt::format("{} recipes were tried on samples kept for selection{}:\n{}\n", trials.size(),
                     whole ? "" : ", and these were kept", table.text("  "));
}

// Layers with one reason share a line, or the products of attention would take two for each block.
std::string float_layers_text(const std::vector<FloatLayer>& layers) {
  constexpr size_t kMostLines = 8;
  std::string text;
  size_t lines = 0, listed = 0;
  for (auto one = layers.begin(); one != layers.end() && lines < kMostLines; ++one) {
    if (std::ranges::find(layers, one->reason, &FloatLayer::reason) != one) continue;
    std::vector<std::string> names;
    for (const FloatLayer& layer : layers) {
      if (layer.reason == one->reason) names.push_back(layer.name);
    }
    text += fmt::format("  In float: {}: {}\n", join_some(names, 3), one->reason);
    ++lines;
    listed += names.size();
  }
  if (listed < layers.size())
    text += fmt::format("  and {} more; see `octavo inspect`.\n", layers.size() - listed);
  return text;
}

std::string estimate_text(const TimeEstimate& estimate) {
  const double percent = std::round(10 * estimate.slowdown()) / 10;
  return fmt::format("Estimated time: {:#.4g} ms, {} a plain all-INT8 file, for {} on {}.\n", estimate.ms,
                     percent == 0
                         ? "the same as"
                         : fmt::format("{:.1f}% {} than", std::abs(percent), percent > 0 ? "more" : "less"),
                     format_named_shapes(estimate.shapes), estimate.device);
}

// An interval narrows with the root of the number of samples.
std::string remedy_for_doubt(const Evaluation& evaluation) {
  constexpr double kMostToAskFor = 5000;
  double narrowing = 1;
  for (const KeptAnswers& kept : evaluation.kept) {
    if (kept.low < kept.good)
      narrowing = std::max(narrowing, (kept.value - kept.low) / (kept.value - kept.good));
  }
  const double wanted = 10 * std::ceil(static_cast<double>(evaluation.samples) * narrowing * narrowing / 10);
  return wanted <= kMostToAskFor ? fmt::format(" About {:.0f} others as --val should settle it.", wanted)
                                 : "";
}

std::string verdict_text(const QuantizeResult& result) {
  if (!result.passed()) return "Rejected";
  if (!result.verified) return "Unverified";
  if (result.verdict == "degraded") return "Degraded: it has not collapsed, but it is short of good";
  if (result.verdict != "unsure") return "Passed";
  if (std::ranges::none_of(result.evaluation.kept,
                           [](const KeptAnswers& kept) { return kept.low < kept.good; }))
    return "Unsure: a warning names what could not be measured.\nPassed";
  return fmt::format("Unsure: {} samples are too few to rule out a loss.{}\nPassed",
                     result.evaluation.samples, remedy_for_doubt(result.evaluation));
}

// "2 person, 1 dog", by their best scores.
std::string objects_text(const std::vector<DetectedObject>& objects) {
  std::vector<std::string> parts;
  for (auto one = objects.begin(); one != objects.end(); ++one) {
    if (std::ranges::find(objects, one->class_index, &DetectedObject::class_index) != one) continue;
    parts.push_back(fmt::format(
        "{} {}", std::ranges::count(objects, one->class_index, &DetectedObject::class_index),
        one->class_name.empty() ? fmt::format("of class {}", one->class_index) : one->class_name));
  }
  return parts.empty() ? "none" : join_some(parts);
}

std::string pictures_text(const PictureSummary& summary, const std::string& device) {
  Table table({"picture", "HxW", "objects", ">class", ">probability", "name"});
  for (const Prediction& answer : summary.first) {
    const ClassScore* best = answer.classes.empty() ? nullptr : answer.classes.data();
    table.add({answer.file, fmt::format("{}x{}", answer.height, answer.width),
               answer.task == Task::Boxes ? objects_text(answer.objects) : "",
               best ? std::to_string(best->index) : "", best ? figure(100 * best->probability, "%") : "",
               best ? best->name : ""});
  }
  std::string text = table.text("  ");
  const int64_t answered = summary.count - std::ssize(summary.failed);
  if (answered > std::ssize(summary.first))
    text += fmt::format("  and {} more\n", answered - std::ssize(summary.first));
  text +=
      fmt::format("{} of {} pictures on {} in {:.2f} s.\n", answered, summary.count, device, summary.seconds);
  std::vector<std::string> failed(summary.failed.size());
  std::ranges::transform(summary.failed, failed.begin(), &Prediction::file);
  if (!failed.empty()) text += fmt::format("FAILED: there is no answer for {}.\n", join_some(failed));
  return text + (summary.files.empty() ? "Give -o DIR to save the answers.\n"
                                       : fmt::format("Wrote {}\n", join_some(summary.files)));
}

}  // namespace

std::string to_text(const QuantizeResult& result) {
  std::string text;
  if (result.output.empty())
    return fmt::format("Gathered the ranges of {} samples.\n", result.fitted_samples);
  if (!result.trials.empty()) text += trials_table(result.trials, result.evaluation);
  text += fmt::format("Recipe: {}, fitted on {} samples.\n", result.recipe, result.fitted_samples);
  if (result.evaluation.samples > 0) {
    text += fmt::format("Against the float model, on {} {} samples:\n{}", result.evaluation.samples,
                        result.verified ? "other" : "fitted, selected or random",
                        scores_table(result.evaluation));
  }
  text += share_text(result.int8_mac_share) + ".\n";
  text += float_layers_text(result.float_layers);
  if (result.estimate) text += estimate_text(*result.estimate);
  for (const std::string& failure : result.failures) text += fmt::format("FAILED: {}.\n", failure);
  if (!result.blamed_layers.empty())
    text += fmt::format("  Most harmful layers: {}\n", join(result.blamed_layers, ", "));
  if (result.passed() && result.verdict != "good") text += report::most_harmful_text(result.most_harmful);
  for (const std::string& advice : result.advice) text += fmt::format("  Try: {}\n", advice);
  text += fmt::format("{}. Wrote {}\n", verdict_text(result), result.output);
  return printable(text);
}

std::string to_text(const FinetuneResult& result) {
  Table table({">epoch", ">training loss", ">held-out loss", ">top-1", ">agreement", ">SQNR", ""});
  for (const FinetuneEpoch& epoch : result.epochs) {
    table.add({std::to_string(epoch.epoch),
               epoch.training_loss ? fmt::format("{:.4g}", *epoch.training_loss) : "",
               fmt::format("{:.4g}", epoch.loss), figure(epoch.scores.top1, "%"),
               figure(epoch.scores.agreement, "%"), figure(epoch.scores.sqnr_db, " dB"),
               epoch.epoch == result.best_epoch ? "kept" : ""});
  }
  std::string text = fmt::format(
      "Trained {} values on {} samples with the loss '{}', at a rate of {:.2g}: {} steps in {:.1f} s.\n{}",
      result.trained_values, result.fitted_samples, result.loss, result.learning_rate, result.steps,
      result.seconds, table.text("  "));
  if (result.evaluation.samples > 0) {
    text += fmt::format("Against the float model, on {} {} samples, before:\n{}and after:\n{}",
                        result.evaluation.samples, result.verified ? "other" : "fitted or random",
                        scores_table(result.before), scores_table(result.evaluation));
  }
  for (const std::string& failure : result.failures) text += fmt::format("STOPPED: {}.\n", failure);
  if (!result.verified && !result.output.empty()) text += "Unverified. ";
  return printable(text +
                   fmt::format("Wrote {}\n", result.output.empty() ? result.checkpoint : result.output));
}

std::string to_text(const BuildResult& result) {
  return printable(
      fmt::format("Built for {} in {:.1f} s: {} kernels, {}.\nShapes {} to {}, tuned at {}.\nEach context "
                  "works in {:.2f} MiB.\nWrote {}\n",
                  result.device, result.seconds, result.kernels, share_text(result.int8_mac_share),
                  format_named_shapes(result.range.min), format_named_shapes(result.range.max),
                  format_named_shapes(result.range.opt),
                  static_cast<double>(result.context_bytes) / (1 << 20), result.output));
}

std::string to_text(const RunResult& result) {
  if (result.pictures) return printable(pictures_text(*result.pictures, result.device));
  constexpr size_t kMostSamples = 16;
  std::string text;
  for (const RunOutput& output : result.outputs) {
    text += fmt::format(
        "{}: {} {}{}\n", output.name, name_of(output.tensor.type()), format_shape(output.tensor.shape()),
        output.files.empty() ? " (give -o DIR to save it)" : " -> " + join_some(output.files, 2));
    if (output.top_classes.empty()) continue;
    Table table({">sample", ">class", ">probability", "name"});
    for (size_t sample = 0; sample < std::min(output.top_classes.size(), kMostSamples); ++sample) {
      for (const ClassScore& entry : output.top_classes[sample]) {
        const bool heads_sample =
            output.top_classes.size() > 1 && &entry == output.top_classes[sample].data();
        table.add({heads_sample ? std::to_string(sample) : "", std::to_string(entry.index),
                   figure(100 * entry.probability, "%"), entry.name});
      }
    }
    text += table.text("  ");
  }
  return printable(text);
}

std::string to_text(const Evaluation& result) {
  return fmt::format("{} samples on {}\n{}", result.samples, result.device, scores_table(result));
}

}  // namespace octavo
