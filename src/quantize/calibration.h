#pragma once

#include <functional>

#include "calibrate/patch_moments.h"
#include "calibrate/tensor_sample.h"
#include "quantize/magnitudes.h"
#include "quantize/placement/placement.h"
#include "tasks/batching.h"

namespace octavo::quantization {

/// What one pass of the float model over the samples has shown.
struct Calibration {
  calibrate::Statistics statistics;
  /// By product, for compensated rounding. They are not saved with the statistics.
  std::map<size_t, calibrate::PatchMoments> moments;
  /// By site's tensor, for fitting maps. Nor are these.
  std::map<std::string, calibrate::TensorSample> samples;
  /// From measure_magnitudes, if there were samples for it. They are not saved either.
  std::optional<Magnitudes> magnitudes;
};

struct CalibrationRequest {
  calibrate::Detail detail = calibrate::Detail::Extremes;
  bool moments = false;
  /// If set, the other float tensors are recorded too, except those with values that are not finite.
  std::optional<calibrate::Detail> others;
  int64_t batch = 0;
  bool samples = false;
};

/// Sees each batch with the float model's outputs.
using BatchVisitor = std::function<void(const data::Batch&, const NamedTensors& outputs)>;

Calibration calibrate_on(const std::shared_ptr<const data::Dataset>& samples, const Graph& model,
                         const Placement& placement, const std::shared_ptr<engine::Device>& device,
                         const CalibrationRequest& request, const BatchVisitor& visit);

}  // namespace octavo::quantization
