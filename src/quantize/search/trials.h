#pragma once

#include "quantize/search/harm.h"
#include "quantize/search/pricer.h"

namespace octavo::quantization {

/// A recipe that has been run and priced.
struct Trial {
  Recipe recipe;
  comparison::Score score;
  double ms = 0;
  int64_t extra_nodes = 0;
  /// Its position in the log.
  size_t entry = 0;

  double sqnr_db() const { return score.evaluation.overall.sqnr_db.value_or(0); }
  /// Whether the answers are good in the task's own measure, where it has one besides the SQNR.
  bool keeps_answers() const;
  /// Whether they are, and every output has a good SQNR too.
  bool is_good() const;
};

/// Runs recipes on the judge's samples, and remembers the best.
class Trials {
 public:
  /// What a recipe must gain to replace the best.
  enum class Bar {
    /// Anything, however narrowly.
    Any,
    /// More than chance, and enough to pay for the time and the nodes that it adds.
    WholeModel,
    OneTensor,
  };

  Trials(Quantizer& quantizer, Judge& judge, Pricer& pricer, Recipe start);

  /// Keeps the recipe if it clears the bar. Returns its loss either way, which may be foreseen from some of
  /// the samples.
  double attempt(const Recipe& recipe, Bar bar, const std::string& name = "");
  /// Runs it on all the samples, and leaves the choice to the caller.
  Trial measure(const Recipe& recipe, const std::string& name);
  void keep(Trial trial);
  /// With no score, for margin_for.
  Trial priced(const Recipe& recipe);
  /// In dB, for a change from one recipe to another.
  double margin_for(const Trial& from, const Trial& to, Bar bar) const;
  /// Later attempts that would take longer are not made.
  void limit_to(double ms) { most_ms_ = ms; }

  const Trial& best() const { return best_; }
  /// All that were the best at some time, in order.
  const std::vector<Trial>& kept() const { return kept_; }
  const std::vector<RecipeTrial>& log() const { return log_; }

 private:
  void record(Trial& trial, const std::string& name);

  Quantizer& quantizer_;
  Judge& judge_;
  Pricer& pricer_;
  double most_ms_ = INFINITY;
  Trial best_;
  std::vector<Trial> kept_;
  /// By the digest of each model, so that none is attempted that has run already.
  std::map<uint64_t, double> losses_;
  std::vector<RecipeTrial> log_;
};

}  // namespace octavo::quantization
