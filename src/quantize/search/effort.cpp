#include "quantize/search/effort.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace octavo::quantization {

// A costly model gets the fewest samples that tell a gain from chance. That takes fewer if they are large,
// since a large picture shows as much as several small ones.
Effort::Effort(const Placement& placement) {
  constexpr int64_t kMacs = 1'000'000'000'000, kMostSurveyRuns = 64;
  constexpr int64_t kTrialValues = 10'000'000, kHarmValues = 1'000'000, kUsualHarmSamples = 4;
  const int64_t affordable = kMacs / (placement.macs + 1);
  const auto holding = [&](int64_t values) { return ceil_div(values, placement.input_values + 1); };

  trial_samples = std::max<int64_t>({affordable / 4, holding(kTrialValues), 20});
  const int64_t fewest = std::clamp<int64_t>(holding(kHarmValues), 2, kUsualHarmSamples);
  harm_samples = std::clamp<int64_t>(affordable / kMostSurveyRuns, fewest, 16);
  // What large samples save is not spent on more runs.
  const int64_t runs = affordable / std::max(harm_samples, kUsualHarmSamples);
  survey_runs = std::clamp<int64_t>(runs, 40, kMostSurveyRuns);
  refinement_runs = std::clamp<int64_t>(runs, 16, 96);
}

}  // namespace octavo::quantization
