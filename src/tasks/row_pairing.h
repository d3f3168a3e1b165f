#pragma once

#include "graph/graph.h"

namespace octavo::tasks {

/// The outputs that are computed from a NonMaxSuppression's result. Their rows stand in the order of the
/// scores, so the least rounding makes two of them change places.
std::vector<std::string> outputs_after_suppression(const Graph& model);

/// `actual`, with each row of those `outputs` moved to the place of the nearest row in `expected`. Nothing
/// moves if the two have different numbers of rows.
NamedTensors with_rows_paired(NamedTensors actual, const NamedTensors& expected,
                              std::span<const std::string> outputs);

}  // namespace octavo::tasks
