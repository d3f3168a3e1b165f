#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "octavo/device.h"
#include "octavo/evaluate.h"

namespace octavo {

/// Where a run stands, after an update of the weights.
struct FinetuneProgress {
  int64_t step = 0;
  int64_t steps = 0;
  double loss = 0;
  double seconds_left = 0;
};

struct FinetuneOptions {
  /// The float ONNX file, and a Q/DQ file that was made from it.
  std::string float_model;
  std::string model;
  std::string output;
  /// By default every sample is used.
  DataOptions data;
  /// A file of class labels, or a folder of target images.
  std::string labels;
  /// Samples for the verdict. Without them, some of `data` are held out for it.
  std::string validation;
  /// By default `labels`.
  std::string validation_labels;

  /// "distill", "cross-entropy" or "regression"; "auto" goes by `labels`.
  std::string loss = "auto";
  /// Tensors at which the loss is taken, in place of the model's outputs.
  std::vector<std::string> outputs;

  /// "adam" or "sgd".
  std::string optimizer = "adam";
  /// Relative to the size of each filter. By default it is chosen from the first gradients.
  std::optional<double> learning_rate;
  double momentum = 0.9;
  /// "cosine", "step" or "constant".
  std::string schedule = "cosine";
  /// The largest norm of the gradient; 0 for no limit.
  double clip = 1;
  int64_t epochs = 10;
  /// Batches whose gradients are averaged for one update.
  int64_t accumulate = 1;
  /// Train the activations' scales too. They are trained anyway if the model starts under 20 dB, unless
  /// `keep_scales` is set.
  bool learn_scales = false;
  /// Any of "crop" and "flip", or "none". By default both, unless there are class labels.
  std::vector<std::string> augment;

  /// By default `output` + ".checkpoint". A run that finishes removes it.
  std::string checkpoint;
  /// Go on from the checkpoint, if there is one.
  bool resume = false;
  /// Called after each update. If it returns false, the run saves its checkpoint and ends with no model.
  std::function<bool(const FinetuneProgress&)> on_step;

  DeviceOptions device;
  bool keep_scales = false;
};

/// The model after an epoch, on the samples kept for selection. Epoch 0 is the model that was given.
struct FinetuneEpoch {
  int64_t epoch = 0;
  /// The mean over the epoch's batches.
  std::optional<double> training_loss;
  double loss = 0;
  OutputScores scores;
};

struct FinetuneResult {
  /// The file written; empty if the run was interrupted.
  std::string output;
  /// The file to resume from, if it was.
  std::string checkpoint;
  std::string loss;
  int64_t fitted_samples = 0;
  int64_t trained_values = 0;
  int64_t batch = 0;
  int64_t steps = 0;
  /// The median time of one batch, forward, backward and update, without the float model's run.
  double step_milliseconds = 0;
  double seconds = 0;

  std::vector<FinetuneEpoch> epochs;
  /// The epoch whose model was written: 0 if none was better than the one given.
  int64_t best_epoch = 0;
  /// The model given and the model written, against the float one. They are verified if the samples are real,
  /// and were neither fitted nor selected on.
  Evaluation before;
  Evaluation evaluation;
  bool verified = false;

  std::vector<std::string> warnings;
  /// Why the run ended early.
  std::vector<std::string> failures;
  /// The peak rate, given or chosen.
  double learning_rate = 0;
  bool learned_scales = false;

  bool passed() const { return failures.empty(); }
};

/// Trains a Q/DQ model's weights, and writes the best state with the same Q/DQ placement.
FinetuneResult finetune(const FinetuneOptions& options);

}  // namespace octavo
