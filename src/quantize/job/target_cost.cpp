#include "quantize/job/target_cost.h"

#include "base/warn.h"
#include "quantize/job/verification.h"
#include "tasks/kept_answers.h"

namespace octavo::quantization {

void warn_of_target_cost(const Problem& problem, const Ranges& ranges, const Recipe& recipe,
                         QuantizeResult& result) {
  constexpr double kWorthSayingDb = 2;
  const Target& target = problem.settings.target;
  const std::optional<double> own = result.evaluation.overall.sqnr_db;
  // A cache holds only symmetric ranges.
  if (target.allows_zero_points || !ranges.cache.empty() || !own || !result.verified) return;
  if (result.passed() && losses_of(result).empty() && *own >= tasks::kGoodSqnrDb) return;

  Quantizer quantizer(problem.model, problem.placement, ranges.calibration, {}, Target::parse("native"));
  const Evaluation native =
      evaluate_against_float(problem, quantizer.apply(recipe).graph, problem.verdict_samples());
  if (!(native.overall.sqnr_db >= *own + kWorthSayingDb)) return;
  warn(result.warnings,
       fmt::format(
           "target {} allows no zero points. With --target native, which Octavo runs and TensorRT does "
           "not, the same recipe gives {:.1f} dB in place of {:.1f} dB",
           target.name, *native.overall.sqnr_db, *own));
}

}  // namespace octavo::quantization
