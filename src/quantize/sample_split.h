#pragma once

#include <memory>

#include "data/datasets/dataset.h"

namespace octavo::quantization {

/// Disjoint samples for each use, so that no figure is flattered by what was fitted or chosen on.
struct SampleSplit {
  /// Each is null where it is not needed, or the samples are too few.
  std::shared_ptr<const data::Dataset> fitting;
  std::shared_ptr<const data::Dataset> selection;
  std::shared_ptr<const data::Dataset> verdict;
  /// For a second verdict, once the first one's samples have been used to choose.
  std::shared_ptr<const data::Dataset> reserve;
};

struct SplitNeeds {
  bool fitting = true;
  bool selection = false;
  bool verdict = true;
  bool reserve = false;
};

/// Under this many samples, none are held out from fitting.
inline constexpr int64_t kFewestToSplit = 16;

SampleSplit split_samples(const std::shared_ptr<const data::Dataset>& samples, SplitNeeds needs,
                          uint64_t seed);

}  // namespace octavo::quantization
