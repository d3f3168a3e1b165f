#pragma once

#include "tasks/detections.h"
#include "tasks/ratio_meter.h"

namespace octavo::tasks {

/// From here on, an output of unknown meaning counts as good: its error is under 6% of its size.
inline constexpr double kGoodSqnrDb = 25;

/// Learns from the first sample what each output of a reference means, and measures how much of that a model
/// keeps. It needs no labels, and refuses nothing: what it does not recognise is left to the SQNR.
class KeptAnswersMeter {
 public:
  /// `judged` are the outputs to report on. Detections are looked for in `outputs`, the model's real ones.
  /// The `metrics` that were asked for settle what their outputs mean.
  KeptAnswersMeter(const Graph& reference, std::vector<std::string> outputs, std::vector<std::string> judged,
                   std::vector<Metric> metrics, const data::Dataset& dataset);

  void add(const data::Batch& batch, const NamedTensors& actual, const NamedTensors& expected);
  /// `evaluation` is of the same samples.
  std::vector<KeptAnswers> result(const Evaluation& evaluation) const;

 private:
  enum class Meaning { Classes, Tags, Mask, Embedding, Other };
  struct Output {
    Meaning meaning = Meaning::Other;
    /// For an embedding, one less the cosine.
    RatioMeter meter;
    /// How often the reference chose each class.
    std::map<int64_t, double> choices;
  };

  Meaning meaning_of(const SampleOutput& output) const;
  void add_detections(const ScoredSample& sample);
  std::optional<KeptAnswers> result_of(const std::string& name, const Evaluation& evaluation) const;

  const Graph& reference_;
  ModelNotes notes_;
  PaddedTokens padding_;
  std::vector<std::string> real_outputs_, judged_;
  std::vector<Metric> metrics_;
  const data::Dataset& dataset_;
  std::map<std::string, Output> outputs_;
  bool may_detect_ = true;
  std::optional<DetectionLayout> layout_;
  RatioMeter detections_;
};

}  // namespace octavo::tasks
