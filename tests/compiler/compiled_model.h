#pragma once

#include "compiler/compile.h"
#include "compiler/layout/half_values.h"
#include "support/checks.h"
#include "support/graph_builder.h"

namespace octavo::test {

/// A GraphBuilder that also makes up weights.
class NetBuilder : public GraphBuilder {
 public:
  explicit NetBuilder(uint64_t seed, int64_t opset = 13) : GraphBuilder(opset), random(seed) {}

  /// An INT8 convolution of an input that is behind Q/DQ already. Results stay near 1 for inputs near 1.
  std::string conv(const std::string& x, int64_t inputs, int64_t outputs, int64_t kernel, int64_t pad);
  /// Q/DQ for values near 1. The scale is no round number, so that ties are rare.
  std::string qdq(const std::string& x) { return quantize_dequantize(x, 0.0317f); }
  std::string per_channel(int64_t channels) { return constant(random_tensor(random, {channels, 1, 1})); }

  Random random;
};

/// A graph's plan on the reference back end.
class CompiledModel {
 public:
  explicit CompiledModel(Graph graph, const compiler::TensorNames& kept = {},
                         compiler::HalfPolicy halves = {});

  const runtime::Plan& plan() const { return *plan_; }
  /// One letter a layer: C for an INT8 convolution, c for a float one, P for a pool, e for a pointwise layer,
  /// and n for any other.
  std::string layers() const;

  /// Whether, on random input, its outputs are within `decibels` of those of the graph run node by node.
  ::testing::AssertionResult matches_literal(double decibels = 60) const;

 private:
  Graph graph_;
  compiler::LoadedBackend primary_;
  std::shared_ptr<const runtime::Plan> plan_;
};

}  // namespace octavo::test
