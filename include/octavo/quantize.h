#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "octavo/device.h"
#include "octavo/evaluate.h"
#include "octavo/tensor.h"

namespace octavo {

struct QuantizeOptions {
  std::string model;
  /// May be empty if only statistics or a cache are to be saved.
  std::string output;
  /// By default 512 samples are drawn. May be left out if `statistics` or `cache` is given.
  DataOptions data;

  /// "auto", or any of "max", "entropy", "mse" and "percentile[:P]", of which the best is kept.
  std::vector<std::string> methods{"auto"};
  /// "tensorrt", "tensorrt:8.6", "tensorrt:10", "tensorrt:11", one release such as "tensorrt:10.3.0",
  /// "onnxruntime", or "native".
  std::string target = "tensorrt";
  /// Steps that "auto" must not use; docs/accuracy.md lists them.
  std::vector<std::string> skip;
  /// Globs of node names, or "op:TYPE".
  std::vector<std::string> keep_float;
  /// Tensors at which to cut the graph, which become its outputs.
  std::vector<std::string> outputs;

  /// Samples for the verdict. Without them, some of `data` are held out for it.
  std::string validation;
  std::string labels;
  /// Targets. Layers are kept in float until they are met. The key "" stands for every output.
  std::optional<double> max_drop;
  std::map<std::string, double> min_sqnr_db;

  /// Ranges from earlier runs, in place of a pass over `data`.
  std::vector<std::string> statistics;
  std::string cache;
  std::string save_statistics;
  std::string save_cache;

  /// Write to `output` even if a check fails.
  bool force = false;
  DeviceOptions device;
  /// What `max_drop` and the verdict measure, as EvaluateOptions has them. By default, top-1.
  std::vector<std::string> metrics;
  /// Whether `report_of` draws both models' boxes or masks on a few of the pictures.
  bool report_pictures = false;

  /// In place of `device`, what recipes are priced for, as InspectOptions has it.
  std::string planned_for;
  /// The percent by which "auto" may make the estimated time exceed that of a plain all-INT8 file. Without
  /// it the budget is 10, and gives way where holding it would cost much accuracy.
  std::optional<double> max_slowdown;
};

/// One recipe that was tried, on the samples kept for selection.
struct RecipeTrial {
  std::string recipe;
  double sqnr_db = 0;
  std::optional<double> agreement;
  bool accepted = false;
  double estimated_ms = 0;
  /// Those that the figures are of. A trial ends early once it is unlikely to be accepted.
  int64_t samples = 0;
  /// For a detector, in percent.
  std::optional<double> detections_kept;
};

/// The compiler's estimate of the time of one call. No clock is read.
struct TimeEstimate {
  std::string device;
  NamedShapes shapes;
  double ms = 0;
  /// Of a file with every layer in INT8 and no per-channel maps, as the method "max" gives.
  double plain_ms = 0;

  /// In percent.
  double slowdown() const { return plain_ms > 0 ? 100 * (ms / plain_ms - 1) : 0; }
};

struct FloatLayer {
  std::string name;
  std::string reason;
  int64_t macs = 0;
};

struct QuantizeResult {
  /// The file written: the one asked for, or OUT.rejected.onnx if a check failed.
  std::string output;
  std::string recipe;
  std::vector<RecipeTrial> trials;
  int64_t fitted_samples = 0;

  /// The result against the float model. It is verified if its samples are real and were not fitted on.
  Evaluation evaluation;
  bool verified = false;
  double int8_mac_share = 0;
  std::vector<FloatLayer> float_layers;

  std::vector<std::string> warnings;
  /// The checks that failed; then the layers that do most harm, the worst first, and what to try.
  std::vector<std::string> failures;
  std::vector<std::string> blamed_layers;
  std::vector<std::string> advice;

  /// "rejected" if a check failed, or else "unverified". Otherwise it follows `evaluation.kept`: "degraded"
  /// if a figure is short of good, "unsure" if the samples are too few to rule that out, or "good".
  std::string verdict = "unverified";
  /// Up to ten ONNX nodes, ordered by what leaving each in float would gain at the outputs.
  /// A large model that passes is spared the search for them if it has lost nothing and every output has
  /// 25 dB, or if the samples were too few to hold any out.
  std::vector<std::string> most_harmful;
  /// Absent if no model was written.
  std::optional<TimeEstimate> estimate;

  bool passed() const { return failures.empty(); }
};

QuantizeResult quantize(const QuantizeOptions& options);

}  // namespace octavo
