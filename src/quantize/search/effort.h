#pragma once

#include "quantize/placement/placement.h"

namespace octavo::quantization {

/// How much measuring a model of that size can afford. It is counted in work, not in seconds, so that the
/// same inputs give the same file.
struct Effort {
  explicit Effort(const Placement& placement);

  /// The most that a trial of the whole model runs.
  int64_t trial_samples;
  /// In each run that measures harm.
  int64_t harm_samples;
  int64_t survey_runs, refinement_runs;
};

}  // namespace octavo::quantization
