#pragma once

#include "quantize/job/ranges.h"

namespace octavo::quantization {

/// How a model compares with the float one at the judged tensors.
struct Check {
  /// The tensors that were empty for every sample are not in it.
  Evaluation evaluation;
  /// By tensor, the samples that could not be compared, because the two shapes differed.
  std::map<std::string, int64_t> left_out;
  /// The samples for which an output changes its shape when the model makes its own decisions.
  int64_t reselected = 0;
};

/// `survey`, unless it is null, sees the samples.
Check check_against_float(const Problem& problem, const Graph& quantized, const Samples& samples,
                          DataSurvey* survey);
Evaluation evaluate_against_float(const Problem& problem, const Graph& quantized, const Samples& samples);

/// Adds the checks that `result.evaluation` fails, and any doubts about it. `seen` has looked over --val, if
/// there is one, and otherwise over held-out samples.
void verify(const Problem& problem, const Ranges& ranges, const DataSurvey& seen, QuantizeResult& result);

/// Sentences for the losses that the verdict's samples were too few to show, if fitting samples show any.
std::vector<std::string> hidden_losses(const Problem& problem, const Graph& quantized,
                                       const Evaluation& verdict);

/// Once the verdict is set, adds the most harmful layers; and after a failure, those to blame and what to
/// try. `surveyed` are those that a search has found, if any.
void explain(const Problem& problem, const Graph& quantized, const std::vector<std::string>& surveyed,
             QuantizeResult& result);

}  // namespace octavo::quantization
