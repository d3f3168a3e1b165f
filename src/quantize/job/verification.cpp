#include "quantize/job/verification.h"

#include <algorithm>

#include "base/error.h"
#include "base/warn.h"
#include "compare/blame.h"
#include "compare/decisions.h"
#include "graph/names.h"
#include "quantize/phase.h"
#include "tasks/custom_metric.h"
#include "tasks/kept_answers.h"

namespace octavo::quantization {
namespace {

// Blaming runs the float model some dozens of times, which only a small model does unnoticed.
bool is_worth_blaming(const Problem& problem, const QuantizeResult& result, bool has_survey) {
  constexpr int64_t kSmallModelMacs = 100'000'000;
  if (!problem.verdict_samples() || problem.is_random()) return false;
  if (!result.passed() || problem.placement.macs < kSmallModelMacs) return true;
  // With too few samples to hold any out, the file is for a quick trial.
  if (problem.verdict_samples() == problem.samples) return false;
  if (result.verdict == "degraded" || !losses_of(result).empty()) return true;
  return !has_survey && result.evaluation.overall.sqnr_db.value_or(0) < tasks::kGoodSqnrDb;
}

void advise(const Problem& problem, QuantizeResult& result) {
  const Settings& settings = problem.settings;
  std::vector<std::string>& advice = result.advice;
  if (!result.warnings.empty()) advice.emplace_back("putting right what the warnings name");
  if (!settings.methods.empty() || !problem.options.cache.empty())
    advice.emplace_back("--method auto with --data, which searches for a better recipe");
  if (problem.options.max_slowdown && settings.methods.empty())
    advice.emplace_back("a larger --max-slowdown, or none");
  if (!settings.has_accuracy_target())
    advice.emplace_back(
        "--min-sqnr 25, or --keep-float with those layers, to leave the harmful ones in float");
  if (settings.has_accuracy_target())
    advice.emplace_back(
        "a lower target, since no mixture of INT8 and float layers was found that meets this one");
  if (!settings.target.allows_zero_points)
    advice.emplace_back("--target native, if the model will not run on TensorRT");
  if (!problem.options.force) advice.emplace_back("--force, to write it all the same");
}

// Scores against labels and metrics are what a user will see, so they are those of the model as it is.
void take_end_to_end(const Evaluation& own, Check& check) {
  Evaluation& evaluation = check.evaluation;
  evaluation.metrics = own.metrics;
  const auto take_top = [](const OutputScores& from, OutputScores& to) {
    std::tie(to.top1, to.top5, to.reference_top1) = std::tie(from.top1, from.top5, from.reference_top1);
  };
  take_top(own.overall, evaluation.overall);
  for (auto& [name, scores] : evaluation.outputs) {
    if (own.outputs.contains(name)) take_top(own.outputs.at(name), scores);
  }
  const auto is_detections = [](const KeptAnswers& kept) { return kept.measure == "detections_kept"; };
  std::erase_if(evaluation.kept, is_detections);
  if (const auto found = std::ranges::find_if(own.kept, is_detections); found != own.kept.end())
    evaluation.kept.insert(evaluation.kept.begin(), *found);
  check.reselected = own.overall.mismatched_samples;
}

// Two empty tensors are equal, which says nothing.
void drop_empty(const std::set<std::string>& filled, Evaluation& evaluation) {
  const auto is_empty = [&](const std::string& name) {
    return evaluation.outputs.contains(name) && !filled.contains(name);
  };
  std::erase_if(evaluation.kept, [&](const KeptAnswers& kept) { return is_empty(kept.output); });
  std::erase_if(evaluation.outputs, [&](const auto& output) { return !filled.contains(output.first); });
  if (evaluation.outputs.empty()) evaluation.overall = {};
}

Check check_with(const std::vector<tasks::Metric>& metrics, const Problem& problem, const Graph& quantized,
                 const Samples& samples, DataSurvey* survey, tasks::RememberedOutputs& float_outputs) {
  const std::vector<std::string>& judged = problem.placement.judged;
  const std::vector<Port>& decisions = problem.placement.decisions;
  std::vector<std::string> real = port_names(problem.model.outputs);
  if (problem.settings.metrics.empty() && problem.placement.spared.size() < real.size())
    std::erase_if(real, [&](const std::string& name) {
      return std::ranges::count(problem.placement.spared, name) > 0;
    });
  std::vector<std::string> tensors = real;
  for (const std::string& tensor : judged) {
    if (std::ranges::count(tensors, tensor) == 0) tensors.push_back(tensor);
  }
  const auto open = [&](Graph graph) {
    return std::make_shared<engine::Engine>(std::move(graph), problem.device);
  };
  engine::Context candidate(
      open(comparison::taking_decisions(comparison::with_outputs(quantized, tensors), decisions)));
  engine::Context reference(open(comparison::with_outputs(problem.model, tensors, decisions)));
  std::set<std::string> filled;
  const auto look = [&](const data::Batch& batch, NamedTensors outputs) {
    std::erase_if(outputs, [&](const auto& output) { return std::ranges::count(judged, output.first) == 0; });
    for (const auto& [name, tensor] : outputs) {
      if (tensor.size() > 0) filled.insert(name);
    }
    if (survey) survey->add(batch, outputs);
  };
  Check check{tasks::evaluate_on(samples, problem.batch, candidate, &reference, look,
                                 {metrics, judged, real, port_names(decisions), true}, &float_outputs)};
  drop_empty(filled, check.evaluation);
  for (const auto& [name, scores] : check.evaluation.outputs) {
    if (scores.mismatched_samples > 0) check.left_out[name] = scores.mismatched_samples;
  }
  if (!decisions.empty()) {
    engine::Context whole(open(comparison::with_outputs(quantized, real)));
    take_end_to_end(tasks::evaluate_on(samples, problem.batch, whole, &reference, {},
                                       {.metrics = metrics, .scores_any_shapes = true}, &float_outputs),
                    check);
  }
  for (KeptAnswers& kept : check.evaluation.kept) {
    if (kept.measure == "sqnr_db")
      kept.good = problem.settings.requirements.target_for(kept.output).value_or(kept.good);
  }
  return check;
}

}  // namespace

Check check_against_float(const Problem& problem, const Graph& quantized, const Samples& samples,
                          DataSurvey* survey) {
  return check_with(problem.settings.metrics, problem, quantized, samples, survey, problem.checked_outputs);
}

Evaluation evaluate_against_float(const Problem& problem, const Graph& quantized, const Samples& samples) {
  return check_against_float(problem, quantized, samples, nullptr).evaluation;
}

void verify(const Problem& problem, const Ranges& ranges, const DataSurvey& seen, QuantizeResult& result) {
  const QuantizeOptions& options = problem.options;
  const Settings& settings = problem.settings;
  const Samples& samples = problem.verdict_samples();
  if (!samples)
    return warn(result.warnings,
                "without --data or --val, the result could not be checked against the float model");
  const auto was_selected_on = [&](const Samples& some) {
    return std::ranges::count(problem.selected_on, some) > 0;
  };
  if (was_selected_on(samples)) {
    warn(result.warnings,
         "the verdict's samples helped to choose the layers that stay in float, so its figures flatter the "
         "result. "
         "Confirm them on other samples with `octavo eval`");
  } else if (was_selected_on(problem.validation)) {
    warn(result.warnings,
         "--val missed the target at first, and meets it now that it has helped to choose the layers that "
         "stay in "
         "float. The verdict is therefore on samples held out from --data");
  }
  result.verified = samples != problem.samples && !was_selected_on(samples) &&
                    !(problem.validation && options.validation == options.data.path) &&
                    !samples->is_random() && !(problem.samples && problem.samples->is_random());
  if (!samples->is_random()) result.failures = settings.requirements.failures(result.evaluation);
  if (problem.validation && options.validation == options.data.path)
    warn(result.warnings, "--val is the same as --data, so the verdict is on samples that were fitted on");
  else if (auto overlap = samples == problem.validation ? ranges.survey.overlap_with(seen) : std::nullopt)
    warn(result.warnings, std::move(*overlap));
  if (auto warning = problem.validation ? ranges.survey.warning_about(seen) : std::nullopt)
    warn(result.warnings, std::move(*warning));
  if (options.max_drop && settings.metrics.empty() && !result.evaluation.overall.top1)
    fail_input("{}: its labels fit no output of the model, so --max-drop cannot be measured",
               options.validation);
  for (std::string& warning : doubts_about(result, seen.classes())) warn(result.warnings, std::move(warning));
}

std::vector<std::string> hidden_losses(const Problem& problem, const Graph& quantized,
                                       const Evaluation& verdict) {
  constexpr int64_t kMostSamples = 48;
  const Samples& fitting = problem.split.fitting;
  if (!fitting || fitting->is_random() || problem.is_random() || !may_hide_loss(verdict)) return {};
  const int64_t count = std::min(fitting->size(), kMostSamples);
  if (count <= verdict.samples) return {};
  begin_phase(Phase::Checking, fmt::format("Looking for a loss on {} more samples", count));
  // A caller's own metric may need the labels that only --val has.
  std::vector<tasks::Metric> metrics = problem.settings.metrics;
  std::erase_if(metrics, [](const tasks::Metric& metric) { return tasks::is_custom_metric(metric.name); });
  const Samples some = data::spread_subset(fitting, count);
  return losses_proved_by(
      check_with(metrics, problem, quantized, some, nullptr, problem.fitting_outputs).evaluation, verdict);
}

void explain(const Problem& problem, const Graph& quantized, const std::vector<std::string>& surveyed,
             QuantizeResult& result) {
  constexpr size_t kMostBlamed = 5;
  if (!problem.is_random()) result.most_harmful = surveyed;
  if (!is_worth_blaming(problem, result, !surveyed.empty())) return;
  begin_phase(Phase::Blaming, "Finding the harmful layers");
  const Placement& placement = problem.placement;
  // A decision may follow from no judged tensor, and must not be cut away.
  const auto judged_part = [&](const Graph& model) {
    return comparison::with_outputs(model, placement.judged, placement.decisions);
  };
  const std::vector<comparison::Blame> blamed = comparison::blame_layers(
      judged_part(problem.model), compiler::prepare(judged_part(quantized)), placement.macs,
      problem.verdict_samples(), problem.device, placement.decisions);
  result.most_harmful = comparison::names_of(blamed);
  if (result.passed()) return;
  for (const comparison::Blame& layer : blamed) {
    if (result.blamed_layers.size() < kMostBlamed && layer.loss >= blamed[0].loss / 10)
      result.blamed_layers.push_back(layer.name);
  }
  advise(problem, result);
}

}  // namespace octavo::quantization
