#pragma once

#include "quantize/job/ranges.h"

namespace octavo::quantization {

/// `survey`, unless it is null, sees the samples.
Evaluation evaluate_against_float(const Problem& problem, const Graph& quantized, const Samples& samples,
                                  DataSurvey* survey);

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
