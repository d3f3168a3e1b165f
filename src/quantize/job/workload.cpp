#include "quantize/job/workload.h"

#include "quantize/phase.h"

namespace octavo::quantization {

// The unit is one sample's run through the INT8 model. The factors are rounded from searches on a CPU.
std::vector<double> workload_of(const Problem& problem) {
  constexpr double kFloatRun = 2, kStatistics = 4, kWholeTrials = 20;
  const Settings& settings = problem.settings;
  const auto size = [](const Samples& samples) { return samples ? static_cast<double>(samples->size()) : 0; };
  const double selection = size(problem.split.selection);
  const Effort effort(problem.placement);
  const auto harm_runs = [&](int64_t runs) {
    return kFloatRun * static_cast<double>(runs * effort.harm_samples);
  };

  std::vector<double> work(static_cast<size_t>(Phase::Count));
  const auto of = [&](Phase phase) -> double& { return work[static_cast<size_t>(phase)]; };
  if (settings.calibrates)
    of(Phase::Calibrating) =
        size(problem.split.fitting) * (settings.methods.empty() ? kStatistics : kFloatRun);
  if (problem.options.output.empty()) return work;
  of(Phase::Checking) = (1 + kFloatRun) * size(problem.verdict_samples());
  if (settings.has_accuracy_target())
    of(Phase::Mixing) = harm_runs(effort.survey_runs) + kWholeTrials * selection;
  if (!settings.chooses || selection == 0) return work;
  if (!settings.methods.empty()) {
    of(Phase::Trying) = static_cast<double>(settings.methods.size()) * selection;
    return work;
  }
  of(Phase::Trying) = kWholeTrials * selection;
  of(Phase::Surveying) = harm_runs(effort.survey_runs);
  if (settings.steps.refinement) of(Phase::Refining) = harm_runs(effort.refinement_runs) + 2 * selection;
  // A good model needs neither of these, so they count by half.
  of(Phase::Spending) = (harm_runs(effort.survey_runs) + 3 * selection) / 2;
  of(Phase::Blaming) = harm_runs(effort.survey_runs) / 2;
  return work;
}

}  // namespace octavo::quantization
