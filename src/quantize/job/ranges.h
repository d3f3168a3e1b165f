#pragma once

#include "calibrate/tensorrt_cache.h"
#include "quantize/data_survey.h"
#include "quantize/job/problem.h"

namespace octavo::quantization {

/// What is known of the values that the float model's tensors take.
struct Ranges {
  Calibration calibration;
  /// Empty unless the ranges come from a calibration cache, and then they are all there is.
  calibrate::CacheScales cache;
  /// Of the samples that were calibrated on.
  DataSurvey survey;
};

/// From a cache, from saved statistics, or from a pass over the samples, as the options say.
/// A layer in a tail that no sample reaches is taken out of the placement.
Ranges gather_ranges(Problem& problem, std::vector<std::string>& warnings);

}  // namespace octavo::quantization
