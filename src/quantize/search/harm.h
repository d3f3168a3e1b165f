#pragma once

#include "compare/judge.h"
#include "quantize/quantizer.h"

namespace octavo::quantization {

using comparison::Judge;

struct Harm {
  /// Neighbouring products; one alone unless the model has very many.
  std::vector<size_t> products;
  /// The loss at the outputs when only these are in INT8.
  double loss = 0;
  int64_t macs = 0;
};

/// The harm that each of the recipe's INT8 products does, the worst first. It looks at a few samples only.
/// Unlike comparison::blame_layers it covers them all, since a search may need any.
std::vector<Harm> measure_harm(Quantizer& quantizer, Judge& judge, const Recipe& recipe);

}  // namespace octavo::quantization
