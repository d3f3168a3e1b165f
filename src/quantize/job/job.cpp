#include "quantize/job/job.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/warn.h"
#include "calibrate/statistics_file.h"
#include "inspect/host_warnings.h"
#include "inspect/layer_records.h"
#include "onnx/export.h"
#include "quantize/encoding/attention_spelling.h"
#include "quantize/encoding/half_remainder.h"
#include "quantize/encoding/stored_ranges.h"
#include "quantize/job/verification.h"
#include "quantize/metadata.h"
#include "quantize/search/mixed_precision.h"

namespace octavo::quantization {
namespace {

// The stages of one call to quantize, in the order in which they are declared.
class QuantizeJob {
 public:
  QuantizeJob(const QuantizeOptions& options, const Settings& settings)
      : options_(options),
        settings_(settings),
        problem_(options, settings, result_.warnings),
        ranges_(gather_ranges(problem_, result_.warnings)) {}

  QuantizeResult run() && {
    result_.fitted_samples = static_cast<int64_t>(ranges_.calibration.statistics.samples);
    if (!options_.save_statistics.empty())
      write_file(options_.save_statistics, calibrate::serialize_statistics(ranges_.calibration.statistics));
    Quantizer quantizer(problem_.model, problem_.placement, ranges_.calibration, ranges_.cache,
                        settings_.target);
    Recipe recipe = choose_recipe(quantizer);
    if (!options_.output.empty()) {
      if (settings_.has_accuracy_target()) recipe = meet_target(quantizer, recipe);
      Candidate candidate = quantizer.apply(recipe);
      if (!settings_.target.allows_zero_points) spell_attention_for_tensorrt(candidate.graph);
      if (settings_.writes_fp16) narrow(candidate);
      describe(candidate, recipe);
      judge_.reset();
      check(onnx::as_written(candidate.graph));
      if (!result_.passed()) explain_failure(problem_, measure_harm(quantizer, judge(), recipe), result_);
      // They are no cause of a failure, so they come after its advice.
      for (std::string& warning : host_warnings_) warn(result_.warnings, std::move(warning));
      warn_of_unjudged(recipe);
      if (settings_.target.is_strongly_typed && !settings_.writes_fp16)
        warn(result_.warnings,
             "TensorRT 11 has no FP16 flag, so what is not INT8 will run in FP32; "
             "--float-type fp16 types it as FP16, which is usually faster");
      result_.output = result_.passed() || options_.force ? options_.output : rejected_path(options_.output);
      onnx::save_model(result_.output, candidate.graph);
    }
    if (!options_.save_cache.empty()) save_cache(recipe.sites.method);
    return std::move(result_);
  }

 private:
  Recipe choose_recipe(Quantizer& quantizer) {
    if (!settings_.chooses) return problem_.start;
    if (!problem_.split.selection) {
      if (!options_.output.empty())
        warn(result_.warnings,
             fmt::format("choosing among recipes takes {} samples or more, so none were compared",
                         kFewestToSplit));
      return settings_.methods.empty() ? default_recipe(problem_.start, settings_.steps) : problem_.start;
    }
    Search search(quantizer, judge(), problem_.start);
    if (settings_.methods.empty()) {
      search.run(settings_.steps);
    } else {
      search.compare_methods(settings_.methods);
    }
    result_.trials = search.trials();
    return search.best();
  }

  Recipe meet_target(Quantizer& quantizer, const Recipe& recipe) {
    // The verdict's samples are others, and must not miss by chance what these only just met.
    constexpr double kMarginDb = 0.5;
    const Requirements& required = settings_.requirements;
    return keep_cheapest_in_float(quantizer, judge(), recipe, [&](const Graph& candidate) {
      if (!required.min_sqnr_db.empty() &&
          !required.meets_sqnr_targets(judge().score(candidate).evaluation, kMarginDb))
        return false;
      return !required.max_drop || required.meets_max_drop(evaluate_against_float(
                                       problem_, candidate, problem_.validation, nullptr));
    });
  }

  void narrow(Candidate& candidate) {
    const std::vector<std::string> kept =
        type_remainder_as_fp16(candidate, problem_.model, ranges_.calibration.statistics);
    if (!kept.empty())
      warn(result_.warnings,
           fmt::format("these tensors could overflow FP16, so their nodes stay FP32: {}", join_some(kept)));
  }

  void describe(Candidate& candidate, const Recipe& recipe) {
    result_.recipe = ranges_.cache.empty() ? recipe.name() : "the ranges of a calibration cache";
    result_.float_layers = problem_.placement.declined;
    for (const auto& [id, reason] : recipe.in_float)
      result_.float_layers.push_back(
          {problem_.placement.products[id].name, reason, problem_.placement.products[id].macs});
    if (problem_.preprocess) store_preprocess(candidate.graph, problem_.preprocess->to_string());
    store_provenance(candidate.graph,
                     {problem_.hash, result_.recipe, settings_.target.name, std::move(candidate.rewritten)});
  }

  // The verdict is on the file's own bytes, in case writing them changed a meaning.
  void check(const Graph& quantized) {
    verify(problem_, ranges_, quantized, result_);
    engine::Engine engine(quantized, problem_.device);
    result_.int8_mac_share =
        inspection::int8_mac_share(inspection::layer_records(*engine.plan(problem_.shapes)));
    host_warnings_ = inspection::host_warnings(engine, {problem_.shapes});
  }

  void warn_of_unjudged(const Recipe& recipe) {
    std::vector<std::string> names = problem_.placement.unjudged;
    for (const auto& [id, reason] : recipe.in_float) std::erase(names, problem_.placement.products[id].name);
    if (names.empty() || !settings_.metrics.empty()) return;
    warn(result_.warnings,
         fmt::format("the verdict does not cover the INT8 layers after a shape that rounding can change: {}. "
                     "Check them with --metric, or leave them out with --keep-float",
                     join_some(names)));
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
    if (!judge_)
      judge_.emplace(samples, problem_.model, problem_.placement.judged, problem_.device,
                     options_.data.batch);
    return *judge_;
  }

  const QuantizeOptions& options_;
  const Settings& settings_;
  QuantizeResult result_;
  Problem problem_;
  const Ranges ranges_;
  std::optional<Judge> judge_;
  std::vector<std::string> host_warnings_;
};

}  // namespace

QuantizeResult run_job(const QuantizeOptions& options, const Settings& settings) {
  return QuantizeJob(options, settings).run();
}

}  // namespace octavo::quantization
