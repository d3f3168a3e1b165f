#pragma once

#include "compiler/graph_facts.h"

// Which tensors may be stored as FP16, given those whose range has been measured to fit it. The range is a
// fact of the data. The precision that a tensor needs follows from the graph, and is worked out here.

namespace octavo::compiler {

/// Whether a tensor whose largest magnitude was seen to be this keeps FP16's precision, with room for other
/// data to go four times as high.
bool fits_half(float magnitude);

/// Whether the node's results hold nothing but values of its inputs, so that they need not be measured.
bool keeps_range(const Node& node);

/// The tensors of a model, by whether their range fits FP16.
struct HalfRanges {
  HalfRanges(const Graph& model, TensorNames measured_to_fit);

  TensorNames fitting, others;
};

/// The tensors of `graph`, which was rewritten from that model, that fit FP16 and need no more than its 11
/// bits.
TensorNames safe_as_halves(const Graph& graph, const HalfRanges& ranges);
/// All that safe_as_halves learns from the graph's constants.
std::vector<bool> half_traits_of_constants(const Graph& graph);

}  // namespace octavo::compiler
