#pragma once

#include "graph/graph.h"

namespace octavo::tasks {

/// What a model's last nodes say of a tensor, where its shape leaves open what it means.
enum class OutputOrigin {
  /// A Softmax.
  Probabilities,
  /// A product, after which values are only moved, scaled, pooled or squashed: a head's scores, or a picture.
  Head,
  /// Anything else, such as a norm, an activation or a residual sum; or the output's name says so.
  Features,
};

OutputOrigin origin_of(const Graph& model, const std::string& output);

/// Whether the output is a product's result that has lost an axis since, as a question answerer's scores for
/// each token have. A classifier's row of scores comes from its product as it is.
bool is_cut_from_product(const Graph& model, const std::string& output);

}  // namespace octavo::tasks
