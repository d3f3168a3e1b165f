#pragma once

#include "octavo/quantize.h"
#include "quantize/search/search.h"
#include "quantize/verdict.h"

namespace octavo::quantization {

/// The options of quantize, parsed and checked against each other before any long work starts.
struct Settings {
  explicit Settings(const QuantizeOptions& options);

  bool has_accuracy_target() const { return !requirements.min_sqnr_db.empty() || requirements.max_drop; }
  /// What calibration must record.
  calibrate::Detail detail() const;

  /// Empty for "auto".
  std::vector<calibrate::RangeMethod> methods;
  Steps steps;
  /// None where an accuracy target says what is good enough, unless the user set both.
  std::optional<Budget> budget;
  Target target;
  Requirements requirements;
  std::vector<tasks::Metric> metrics;
  /// Whether ranges come from a pass over the data, and not from a file.
  bool calibrates;
  /// Whether there is more than one recipe to choose from.
  bool chooses;
  /// Whether what is not INT8 is typed FP16.
  bool writes_fp16;
  /// Whether it stays typed FP32, and the file records what an engine may store as FP16.
  bool records_half_ranges;
};

/// "model.int8.onnx" becomes "model.int8.rejected.onnx".
std::string rejected_path(const std::string& output);

}  // namespace octavo::quantization
