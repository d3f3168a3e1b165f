#pragma once

#include "compare/judge.h"
#include "quantize/quantizer.h"
#include "quantize/search/effort.h"

namespace octavo::quantization {

using comparison::Judge;

struct Harm {
  /// Neighbouring products; one alone unless the model has very many and these do little harm.
  std::vector<size_t> products;
  /// The loss at the outputs when only these are in INT8.
  double loss = 0;
};

/// Measures what some products cost the outputs, by running the model with only those in INT8 on a few
/// samples. Such losses roughly add up to that of the whole model.
class HarmMeter {
 public:
  HarmMeter(Quantizer& quantizer, Judge& judge);

  const Effort& effort() const { return effort_; }
  /// `note` is for the log.
  comparison::Score score_of(const Recipe& recipe, std::span<const size_t> products,
                             std::string_view note = "") const;
  /// The harm that each of the recipe's INT8 products does, the worst first. Unlike comparison::blame_layers
  /// it covers them all, since a search may need any.
  std::vector<Harm> survey(const Recipe& recipe, int64_t most_runs) const;

 private:
  Quantizer& quantizer_;
  Judge& judge_;
  Effort effort_;
  /// By the digest of each model, since the survey, refinement and allocation ask for many of the same.
  mutable std::map<uint64_t, comparison::Score> scores_;
};

/// The recipe with these products in float too.
Recipe with_in_float(Recipe recipe, std::span<const size_t> products, const std::string& reason);

}  // namespace octavo::quantization
