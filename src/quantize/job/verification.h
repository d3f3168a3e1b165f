#pragma once

#include "quantize/job/ranges.h"

namespace octavo::quantization {

/// `survey`, unless it is null, sees the samples.
Evaluation evaluate_against_float(const Problem& problem, const Graph& quantized, const Samples& samples,
                                  DataSurvey* survey);

/// Adds the verdict to `result`: scores on held-out samples, the checks that they fail, and any doubts.
void verify(const Problem& problem, const Ranges& ranges, const Graph& quantized, QuantizeResult& result);

/// Adds the most harmful layers; and after a failure, those to blame and what to try.
void explain(const Problem& problem, const Graph& quantized, QuantizeResult& result);

}  // namespace octavo::quantization
