#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "octavo/data.h"
#include "octavo/device.h"

namespace octavo {

struct EvaluateOptions {
  /// An ONNX file or an engine.
  std::string model;
  DataOptions data;
  /// A file of class labels, target images or masks, or COCO's JSON. Without it, class subfolders are the
  /// labels if they are as many as the classes.
  std::string labels;
  /// A model to compare with, usually the float one. It gets the same input.
  std::string reference;
  DeviceOptions device;
  /// Each is "[OUTPUT=]NAME", where NAME is "top1", "psnr", "miou", "map" or "cosine".
  std::vector<std::string> metrics;
};

/// What was measured of one output. A figure is absent where it does not apply.
struct OutputScores {
  /// Percent, against labels.
  std::optional<double> top1;
  std::optional<double> top5;
  std::optional<double> reference_top1;
  /// Percent of samples on which both models choose the same class.
  std::optional<double> agreement;
  /// The reference's power over that of the difference, at most 200.
  std::optional<double> sqnr_db;
  /// How widely the values vary, overall or from one sample to the next, as a share of how the reference's
  /// do. Near 0 when an output has gone flat.
  std::optional<double> spread;
  /// Samples left out of the figures above because the two models gave different shapes.
  int64_t mismatched_samples = 0;
  /// The standard error of the SQNR, from how it varies between samples.
  std::optional<double> sqnr_error_db;
};

/// One of the metrics that were asked for. PSNR is in dB, a cosine is at most 1, and the others are in
/// percent.
struct TaskScore {
  std::string metric;
  std::string output;
  /// Whether the truth is the labels, and not the reference's output.
  bool labelled = false;
  double value = 0;
  /// The reference model's own score.
  std::optional<double> reference;
  /// For "map": at an overlap of 0.5 alone; and the reference's confident detections that the model finds
  /// too.
  std::optional<double> map50;
  std::optional<double> detections_kept;
  /// For "cosine", whose value is the mean over samples: the worst sample's.
  std::optional<double> cosine_min;
};

/// How much of a reference's answers a model keeps, in the terms of the task that the outputs show.
struct KeptAnswers {
  std::string output;
  /// "detections_kept", "classes_kept" or "mask_kept", in percent; "cosine" for an embedding; and "sqnr_db"
  /// for anything else.
  std::string measure;
  double value = 0;
  /// The 95% confidence interval, for this many samples.
  double low = 0;
  double high = 0;
  /// The least value that counts as good.
  double good = 0;
};

struct Evaluation {
  int64_t samples = 0;
  std::string device;
  /// The first classifier's accuracy, and the lowest SQNR and spread of any output.
  OutputScores overall;
  std::map<std::string, OutputScores> outputs;
  std::vector<TaskScore> metrics;
  /// Empty without a reference. It needs no labels.
  std::vector<KeptAnswers> kept;
};

Evaluation evaluate(const EvaluateOptions& options);

}  // namespace octavo
