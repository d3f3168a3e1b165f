#pragma once

#include "octavo/quantize.h"

namespace octavo::quantization {

/// What a result must reach. Each output is judged alone.
struct Requirements {
  /// Below this SQNR, classifiers change their answers and detectors lose their boxes wholesale.
  static constexpr double kFloorDb = 12;
  /// An output that keeps less than this share of its spread has collapsed.
  static constexpr double kLeastSpread = 0.5;

  /// By output; "" stands for the others. Each takes the floor's place.
  std::map<std::string, double> min_sqnr_db;
  std::optional<double> max_drop;

  std::optional<double> target_for(const std::string& output) const;
  bool meets_sqnr_targets(const Evaluation& evaluation) const;
  /// The same, with a margin by which that many other samples will probably meet them too.
  bool promises_sqnr_targets(const Evaluation& evaluation, int64_t other_samples) const;
  bool meets_max_drop(const Evaluation& evaluation) const;

  /// One sentence for each check that fails.
  std::vector<std::string> failures(const Evaluation& evaluation) const;
};

/// A sentence for each figure of `evaluation.kept` that is short of good, unless a failure says as much.
std::vector<std::string> losses_of(const QuantizeResult& result);

/// Whether the verdict's samples leave open a loss of answers that the SQNR does not rule out.
bool may_hide_loss(const Evaluation& evaluation);

/// A sentence for each kind of answer that samples which were fitted on show to be short of good, beyond
/// chance. Those flatter a result, so they can prove a loss, though never its absence.
std::vector<std::string> losses_proved_by(const Evaluation& fitted, const Evaluation& verdict);

/// What QuantizeResult::verdict should be. It `has_gaps` if it left some layers or samples unmeasured.
std::string verdict_on(const QuantizeResult& result, bool has_hidden_loss, bool has_gaps);

/// Warnings about a verdict that may mislead. `classes` is 0 unless the model is a classifier.
std::vector<std::string> doubts_about(const QuantizeResult& result, int64_t classes);

}  // namespace octavo::quantization
