#include "quantize/job/ranges.h"

#include <algorithm>

#include "base/error.h"
#include "base/warn.h"
#include "quantize/encoding/stored_ranges.h"
#include "quantize/phase.h"
#include "tasks/detector_watch.h"
#include "tasks/suppression.h"

namespace octavo::quantization {

Ranges gather_ranges(Problem& problem, std::vector<std::string>& warnings) {
  const QuantizeOptions& options = problem.options;
  const Settings& settings = problem.settings;
  Ranges ranges;
  const bool saves = !options.save_statistics.empty();
  const auto detail = saves ? calibrate::Detail::ChannelHistograms : settings.detail();
  if (!options.cache.empty()) {
    ranges.cache = load_cache(options.cache, problem.model, problem.placement);
  } else if (!options.statistics.empty()) {
    ranges.calibration.statistics =
        load_statistics(options.statistics, problem.hash, problem.placement, detail);
    const bool only_sites = ranges.calibration.statistics.tensors.size() == problem.placement.sites.size();
    if (only_sites && settings.writes_fp16)
      fail_input("--float-type fp16 needs the range of every tensor; give it when saving the statistics too");
    if (only_sites && !options.save_cache.empty()) {
      warn(warnings,
           "these statistics hold only the tensors that Octavo quantizes, and TensorRT wants all in a "
           "cache; give --save-cache when saving them too");
    }
  } else {
    std::optional<calibrate::Detail> others;
    if (settings.writes_fp16) others = calibrate::Detail::Extremes;
    if (!options.save_cache.empty() || (others && saves)) others = detail;
    const CalibrationRequest request{
        detail, settings.methods.empty() && settings.steps.compensated_rounding && problem.split.selection,
        others, problem.batch, settings.methods.empty()};
    begin_phase(Phase::Calibrating, fmt::format("Calibrating on {} samples", problem.split.fitting->size()));
    tasks::DetectorWatch detector;
    const bool judges_outputs = problem.placement.decisions.empty() &&
                                std::ranges::all_of(problem.placement.judged, [&](const std::string& tensor) {
                                  return std::ranges::count(problem.model.outputs, tensor, &Port::name) > 0;
                                });
    ranges.calibration = calibrate_on(problem.split.fitting, problem.model, problem.placement, problem.device,
                                      request, [&](const data::Batch& batch, const NamedTensors& outputs) {
                                        ranges.survey.add(batch, outputs);
                                        detector.add(*problem.split.fitting, batch, outputs);
                                        if (judges_outputs)
                                          problem.fitting_outputs.add(batch.inputs, outputs);
                                      });
    ranges.calibration.statistics.model_hash = problem.hash;
    const auto& seen = ranges.calibration.statistics.tensors;
    for (const Site& site : problem.placement.sites) {
      if (seen.contains(site.tensor)) continue;
      if (!site.is_conditional()) fail_internal("calibration never saw tensor '{}'", site.tensor);
      problem.place_qdq([&](const std::string& tensor) { return seen.contains(tensor); },
                        "no sample reaches it");
      return gather_ranges(problem, warnings);
    }
    if (problem.samples->is_random()) {
      warn(warnings, "the samples are random, so the result serves for timing only");
    } else {
      for (std::string& warning :
           ranges.survey.warnings(problem.model, problem.placement, ranges.calibration.statistics))
        warn(warnings, std::move(warning));
      if (detector.finds_nothing())
        warn(warnings,
             fmt::format(
                 "the float model's outputs are a detector's, and it finds no object with a score of {:g} "
                 "or more in any sample{}. Check that --preprocess is what it was trained with",
                 tasks::kShownScore,
                 detector.best_score() > 0 ? fmt::format(" (its best is {:.2g})", detector.best_score())
                                           : ""));
    }
  }
  const Samples& samples = problem.samples ? problem.samples : problem.validation;
  if (samples && settings.records_half_ranges && !options.output.empty()) {
    ranges.calibration.magnitudes = measure_magnitudes(samples, problem.model, problem.device);
    // The quantized tensors have been seen on many more samples.
    for (const auto& [name, tensor] : ranges.calibration.statistics.tensors) {
      if (const auto found = ranges.calibration.magnitudes->find(name);
          found != ranges.calibration.magnitudes->end())
        found->second = std::max({found->second, -tensor.min(), tensor.max()});
    }
  }
  return ranges;
}

}  // namespace octavo::quantization
