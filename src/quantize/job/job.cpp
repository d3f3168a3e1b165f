#include "quantize/job/job.h"

#include <algorithm>

#include "base/error.h"
#include "base/forecast.h"
#include "base/scoped.h"
#include "base/text.h"
#include "base/warn.h"
#include "calibrate/statistics_file.h"
#include "inspect/host_warnings.h"
#include "inspect/layer_records.h"
#include "onnx/export.h"
#include "quantize/encoding/attention_spelling.h"
#include "quantize/encoding/half_remainder.h"
#include "quantize/encoding/stored_ranges.h"
#include "quantize/job/coverage.h"
#include "quantize/job/target_cost.h"
#include "quantize/job/verification.h"
#include "quantize/job/workload.h"
#include "quantize/metadata.h"
#include "quantize/phase.h"
#include "quantize/search/mixed_precision.h"
#include "quantize/search/tables.h"

namespace octavo::quantization {
namespace {

// A model that is ready to be saved.
struct Draft {
  Recipe recipe;
  std::string name;
  /// The verdict is on the file's own bytes, read back, in case writing them changed a meaning.
  Graph graph, read_back;
  /// The tensors that could not be typed FP16.
  std::vector<std::string> overflowing;
  Check check;
};

// The stages of one call to quantize, in the order in which they are declared.
class QuantizeJob {
 public:
  QuantizeJob(const QuantizeOptions& options, const Settings& settings)
      : options_(options),
        settings_(settings),
        problem_(options, settings, result_.warnings),
        forecast_(workload_of(problem_)),
        forecast_scope_(&forecast_),
        ranges_(gather_ranges(problem_, result_.warnings)),
        quantizer_(problem_.model, problem_.placement, ranges_.calibration, ranges_.cache, settings_.target) {
  }

  QuantizeResult run() && {
    result_.fitted_samples = static_cast<int64_t>(ranges_.calibration.statistics.samples);
    if (!options_.save_statistics.empty())
      write_file(options_.save_statistics, calibrate::serialize_statistics(ranges_.calibration.statistics));
    const Recipe recipe = choose_recipe();
    if (!options_.output.empty()) write(meet_targets(recipe));
    if (!options_.save_cache.empty()) save_cache(recipe.sites.method);
    return std::move(result_);
  }

 private:
  Recipe choose_recipe() {
    if (!settings_.chooses) return problem_.start;
    if (!problem_.split.selection) {
      if (!options_.output.empty())
        warn(result_.warnings,
             fmt::format("choosing among recipes takes {} samples or more, so none were compared",
                         kFewestToSplit));
      return settings_.methods.empty() ? default_recipe(problem_.start, settings_.steps) : problem_.start;
    }
    begin_phase(Phase::Trying, fmt::format("Trying recipes on {} samples", judge().size()));
    Search search(quantizer_, judge(), pricer(), problem_.start);
    if (settings_.methods.empty()) {
      search.run(settings_.steps, settings_.budget);
    } else {
      search.compare_methods(settings_.methods);
    }
    result_.trials = search.trials();
    // An accuracy target is met by layers alone, so nothing else may stand in its way.
    if (!settings_.methods.empty() || settings_.has_accuracy_target()) return search.best();
    surveyed_harmful_ = search.most_harmful();
    return with_harmless_tables(quantizer_, judge(), search.best());
  }

  Draft meet_targets(const Recipe& chosen) {
    Draft draft = draft_of(settings_.has_accuracy_target() ? mix_precisions(chosen, judge()) : chosen);
    const Requirements& required = settings_.requirements;
    if (draft.recipe.in_float != chosen.in_float) {
      if (options_.max_drop) {
        warn(result_.warnings,
             "--max-drop chose the layers in float by their score on --val, so that score flatters the "
             "result. "
             "Confirm it on other samples with `octavo eval`");
      } else if (!problem_.samples) {
        problem_.selected_on.push_back(problem_.validation);
      }
    }
    // Samples that miss a target join those that choose, and the next verdict is on others if any are left.
    while (!problem_.is_random() && !required.meets_sqnr_targets(draft.check.evaluation)) {
      const Samples missed = problem_.verdict_samples();
      if (missed == problem_.samples || std::ranges::count(problem_.selected_on, missed) > 0) break;
      problem_.selected_on.push_back(missed);
      // It starts afresh, since the layer that harms these samples may be the one that the others left in
      // INT8.
      Judge by_missed = judge_on(missed);
      const Recipe further = mix_precisions(chosen, by_missed);
      if (further.in_float == draft.recipe.in_float ||
          !required.meets_sqnr_targets(
              evaluate_against_float(problem_, quantizer_.apply(further).graph, missed))) {
        problem_.selected_on.pop_back();
        break;
      }
      log_notice("the verdict missed the target, so the layers in float were chosen again: {} in place of {}",
                 further.in_float.size(), draft.recipe.in_float.size());
      draft = draft_of(further);
    }
    return draft;
  }

  Recipe mix_precisions(const Recipe& recipe, Judge& of_harm) {
    const Requirements& required = settings_.requirements;
    begin_phase(Phase::Mixing, "Choosing the layers that the accuracy target needs in float");
    return keep_cheapest_in_float(quantizer_, of_harm, pricer(), recipe, [&](const Graph& candidate) {
      const auto promises = [&](const Evaluation& evaluation) {
        return required.promises_sqnr_targets(evaluation, problem_.verdict_samples()->size());
      };
      const auto on = [&](const Samples& samples) {
        return evaluate_against_float(problem_, candidate, samples);
      };
      if (!required.min_sqnr_db.empty() && !promises(judge().score(candidate).evaluation)) return false;
      if (!std::ranges::all_of(problem_.selected_on, promises, on)) return false;
      return !required.max_drop || required.meets_max_drop(on(problem_.validation));
    });
  }

  Draft draft_of(const Recipe& recipe) {
    Candidate candidate = quantizer_.apply(recipe);
    Draft draft{recipe, ranges_.cache.empty() ? recipe.name() : "the ranges of a calibration cache"};
    if (settings_.target.rules == Target::Rules::TensorRt) spell_attention_for_tensorrt(candidate.graph);
    if (settings_.writes_fp16)
      draft.overflowing = type_remainder_as_fp16(candidate, problem_.model, ranges_.calibration.statistics);
    if (problem_.preprocess) store_preprocess(candidate.graph, problem_.preprocess->to_string());
    store_provenance(candidate.graph,
                     {problem_.hash, draft.name, settings_.target.name, std::move(candidate.rewritten)});
    draft.graph = std::move(candidate.graph);
    judge_.reset();
    draft.read_back = onnx::as_written(draft.graph);
    if (const Samples& samples = problem_.verdict_samples()) {
      begin_phase(Phase::Checking, fmt::format("Checking the result on {} samples", samples->size()));
      draft.check =
          check_against_float(problem_, draft.read_back, samples, seen_ ? nullptr : &seen_.emplace());
    }
    return draft;
  }

  void write(const Draft& draft) {
    judge_.reset();
    describe(draft);
    if (!draft.overflowing.empty())
      warn(result_.warnings, fmt::format("these tensors could overflow FP16, so their nodes stay FP32: {}",
                                         join_some(draft.overflowing)));
    verify(problem_, ranges_, seen_.value_or(DataSurvey()), result_);
    std::vector<std::string> hidden = hidden_losses(problem_, draft.read_back, result_.evaluation);
    std::vector<std::string> gaps = gaps_in(draft.check, problem_, draft.recipe);
    result_.verdict = verdict_on(result_, !hidden.empty(), !gaps.empty());
    explain(problem_, draft.read_back, surveyed_harmful_, result_);
    // The warnings from here on are no cause of a failure, so they come after its advice.
    if (!problem_.is_random()) {
      for (std::string& loss : losses_of(result_)) warn(result_.warnings, std::move(loss));
    }
    for (std::string& loss : hidden) warn(result_.warnings, std::move(loss));
    for (std::string& gap : gaps) warn(result_.warnings, std::move(gap));
    warn_of_other_selection(draft.check);
    warn_of_target_cost(problem_, ranges_, draft.recipe, result_);
    inspect_plan(draft.read_back);
    warn_of_time(draft.recipe);
    warn_of_no_gain(draft.recipe);
    if (settings_.target.is_strongly_typed && !settings_.writes_fp16)
      warn(result_.warnings,
           "TensorRT 11 has no FP16 flag, so what is not INT8 will run in FP32; "
           "--float-type fp16 types it as FP16, which is usually faster");
    result_.output = result_.passed() || options_.force ? options_.output : rejected_path(options_.output);
    onnx::save_model(result_.output, draft.graph);
  }

  void describe(const Draft& draft) {
    result_.recipe = draft.name;
    result_.evaluation = draft.check.evaluation;
    result_.estimate = {pricer().device_label(), pricer().shapes(), pricer().ms(draft.recipe),
                        pricer().plain_ms()};
    result_.float_layers = problem_.placement.declined;
    for (const auto& [id, reason] : draft.recipe.in_float)
      result_.float_layers.push_back(
          {problem_.placement.products[id].name, reason, problem_.placement.products[id].macs});
  }

  void inspect_plan(const Graph& quantized) {
    engine::Engine engine(quantized, problem_.device);
    result_.int8_mac_share =
        inspection::int8_mac_share(inspection::layer_records(*engine.plan(problem_.shapes)));
    for (std::string& warning : inspection::host_warnings(engine, {problem_.shapes}))
      warn(result_.warnings, std::move(warning));
  }

  // Two detectors seldom keep the same boxes, and the share of those that are kept says how much it matters.
  void warn_of_other_selection(const Check& check) {
    if (check.reselected == 0 ||
        std::ranges::count(check.evaluation.kept, "detections_kept", &KeptAnswers::measure) > 0)
      return;
    warn(result_.warnings,
         fmt::format(
             "the INT8 model selects otherwise than the float model, so that an output has another shape "
             "for {} of {} samples. The verdict is on the float model's selection{}",
             check.reselected, check.evaluation.samples,
             settings_.metrics.empty() ? "" : ", and --metric is on its own"));
  }

  void warn_of_no_gain(const Recipe& recipe) {
    // Estimates are rough, so a smaller gain may be none.
    constexpr double kLeastGain = 1.3, kLeastShare = 0.05;
    if (result_.int8_mac_share < kLeastShare && !recipe.in_float.empty())
      return warn(
          result_.warnings,
          "nearly all the work was left in float, so the file will hardly be faster than the float model");
    if (!settings_.target.has_own_prices) return;
    if (const double float_ms = pricer().planned_ms(problem_.model);
        float_ms < kLeastGain * pricer().ms(recipe))
      warn(result_.warnings, fmt::format("ONNX Runtime gains little or nothing from INT8 for this model: it "
                                         "is estimated at {:.3g} ms, against {:.3g} ms in float. "
                                         "Time both, or use Octavo's provider",
                                         pricer().ms(recipe), float_ms));
  }

  void warn_of_time(const Recipe& recipe) {
    const std::optional<Budget>& budget = settings_.budget;
    const bool has_searched = settings_.methods.empty() && !result_.trials.empty();
    if (!budget || !(has_searched || settings_.has_accuracy_target())) return;
    if (pricer().ms(recipe) <= budget->most_ms(pricer().ms(problem_.start))) return;
    const std::string excess = fmt::format(
        "the file is estimated to take {:.0f}% longer than a plain one, which is over the budget of {:g}%",
        100 * (pricer().ms(recipe) / pricer().ms(problem_.start) - 1), budget->percent);
    if (budget->is_firm) {
      warn(result_.warnings, excess + ", because the accuracy target needs it");
    } else {
      log_notice(
          "{}, because no faster recipe was nearly as accurate. --max-slowdown {:g} would enforce the budget",
          excess, budget->percent);
    }
  }

  void save_cache(const calibrate::RangeMethod& method) {
    if (settings_.target.is_strongly_typed)
      warn(result_.warnings,
           "TensorRT 11 reads no calibration cache, so this one is written for TensorRT 10.0");
    // The header must not hang on what a search chose, since the user's script names the reader.
    const bool is_min_max = !settings_.chooses && method.kind == calibrate::RangeMethod::Kind::Max;
    write_file(options_.save_cache,
               calibrate::serialize_tensorrt_cache(
                   cache_scales(ranges_.calibration.statistics, method), settings_.target.cache_version,
                   is_min_max ? calibrate::CacheReader::MinMax : calibrate::CacheReader::Entropy));
  }

  Judge& judge() {
    const Samples& samples = problem_.split.selection ? problem_.split.selection
                             : problem_.samples       ? problem_.samples
                                                      : problem_.validation;
    if (!samples) fail_input("an accuracy target needs --data to measure it on");
    if (!judge_) judge_.emplace(judge_on(samples));
    return *judge_;
  }

  Judge judge_on(const Samples& samples) const {
    Judge judge(samples, problem_.model, problem_.placement.judged, problem_.device, problem_.batch,
                problem_.placement.decisions);
    // A user who sets an SQNR has said what to aim at.
    if (options_.min_sqnr_db.empty()) judge.aim_at_task(problem_.model, settings_.metrics);
    return judge;
  }

  Pricer& pricer() {
    if (!pricer_)
      pricer_.emplace(quantizer_, *problem_.priced_device, problem_.shapes, problem_.is_batch_open);
    return *pricer_;
  }

  const QuantizeOptions& options_;
  const Settings& settings_;
  QuantizeResult result_;
  Problem problem_;
  Forecast forecast_;
  const Scoped<Forecast*> forecast_scope_;
  const Ranges ranges_;
  Quantizer quantizer_;
  std::optional<Judge> judge_;
  std::optional<Pricer> pricer_;
  std::vector<std::string> surveyed_harmful_;
  /// Of the first verdict's samples.
  std::optional<DataSurvey> seen_;
};

}  // namespace

QuantizeResult run_job(const QuantizeOptions& options, const Settings& settings) {
  return QuantizeJob(options, settings).run();
}

}  // namespace octavo::quantization
