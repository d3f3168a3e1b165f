#pragma once

#include "compare/comparers.h"

namespace octavo::comparison {

/// Runs the comparer over every sample, and writes the files that `options` ask for. The result's sides are
/// left to the caller.
Comparison compare_on(const std::shared_ptr<const data::Dataset>& dataset, Comparer& comparer,
                      const CompareOptions& options);

}  // namespace octavo::comparison
