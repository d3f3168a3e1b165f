#pragma once

#include <optional>
#include <vector>

#include "compiler/graph_facts.h"
#include "ir/epilogue.h"

// Recognisers for the pieces that an epilogue is made of. Each is asked about one node that reads `tensor`,
// whose channels are on `axis`.

namespace octavo::compiler {

/// y = scale * x + offset, by channel.
struct Affine {
  explicit Affine(int64_t channels, double uniform_scale = 1)
      : scale(channels, uniform_scale), offset(channels, 0.0) {}
  /// Makes this the map that applies `next` to its own result.
  void then(const Affine& next);

  std::vector<double> scale;
  std::vector<double> offset;
};

/// Whether match_affine takes some nodes of its operator.
bool may_be_affine(const Node& node);
/// Add, Sub, Mul or Div with a constant that varies by channel at most, Neg, or BatchNormalization.
std::optional<Affine> match_affine(const GraphFacts& facts, const Node& node, const std::string& tensor,
                                   int64_t axis);

/// A Mul or Div by one constant number.
struct Scaling {
  std::string input;
  float factor = 1;
};
std::optional<Scaling> match_scaling(const Node& node, const GraphFacts& facts);

struct ActivationMatch {
  ir::Activation activation;
  std::vector<float> slope;
  /// More than one for a spelled-out function such as x * Sigmoid(x). The last gives the result.
  std::vector<const Node*> nodes;
};
std::optional<ActivationMatch> match_activation(const GraphFacts& facts, const Node& node,
                                                const std::string& tensor, int64_t axis);

/// The other input of an `op` node, if it has the shape of `tensor` or, with `allow_gate`, one entry a
/// channel and image.
std::optional<std::string> match_operand(const GraphFacts& facts, const Node& node, std::string_view op,
                                         const std::string& tensor, int64_t axis, bool allow_gate);

}  // namespace octavo::compiler
