#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace octavo::comparison {

/// The entry of metadata_props that says how a model was made; docs/formats.md describes it.
inline constexpr const char* kProvenanceKey = "octavo.v1.provenance";

/// A tensor of the INT8 model that holds source * factor + offset, where `source` is one of the float model.
struct RewrittenTensor {
  std::string tensor;
  std::string source;
  int64_t axis = 1;
  /// One entry a channel, or one for all.
  std::vector<float> factor;
  std::vector<float> offset;
};

/// Those that the model records. Refuses a damaged record.
std::vector<RewrittenTensor> rewritten_tensors(const Graph& model);

}  // namespace octavo::comparison
