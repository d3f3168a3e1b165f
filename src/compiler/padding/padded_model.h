#pragma once

#include "compiler/graph_facts.h"
#include "compiler/padding/extent.h"
#include "ir/program.h"

namespace octavo::compiler::padding {

/// A model that, compiled for some shapes, serves any that are nowhere larger.
///
/// Its first inputs stand for the original ones, and each starts with the caller's elements, packed. One
/// INT64 for each symbol follows, with its true value. Each output starts with the original one's elements,
/// packed likewise. Inside, the last token or row is repeated into the padding, so that the padding is as
/// finite as the data, and masks keep it out of softmaxes and reductions.
struct PaddedModel {
  Graph graph;
  /// The original float ports. They lie inside `graph`, and must not be rounded to FP16 there.
  TensorNames kept;
  std::vector<SymbolicShape> outputs;
  /// See Proof.
  std::vector<std::string> attention_products;

  /// The shapes of its inputs, for a plan that serves the symbols up to these values.
  NamedShapes shapes_at(const SymbolicInputs& inputs, std::span<const int64_t> values) const;
  /// Refuses a program in which the padding could reach the results.
  void check(const ir::Program& program) const;
};

/// The graph is prepared. A BadInput error says why its inputs cannot be padded.
PaddedModel pad_model(Graph graph, const SymbolicInputs& inputs);

}  // namespace octavo::compiler::padding
