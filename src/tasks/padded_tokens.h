#pragma once

#include <set>

#include "data/datasets/batches.h"
#include "graph/graph.h"

namespace octavo::tasks {

/// Leaves out the tokens that a batch's attention mask marks as padding. Nobody reads those, and no range is
/// fitted to suit them.
class PaddedTokens {
 public:
  explicit PaddedTokens(const Graph& model);

  /// One sample's part of the output of that name, less its padded tokens.
  Tensor unpadded_part(const std::string& name, const NamedTensors& outputs, const data::Batch& batch,
                       int64_t sample) const;

 private:
  /// The outputs that may hold one number for each token. A pooled row can be as long by chance.
  std::set<std::string> token_scores_;
};

}  // namespace octavo::tasks
