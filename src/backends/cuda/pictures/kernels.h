#pragma once

#include "backends/cuda/kernels/common.h"
#include "backends/cuda/nodes/selection.h"
#include "runtime/picture_device.h"

namespace octavo::cuda {

struct RemapArgs {
  const data::Remap* remaps;
  int pixels, blocks_per_picture;
};

/// A thread of kItemThreads for each pixel.
KernelEntry<RemapArgs> remap_kernel();

/// A candidate that later ones are held against.
template <class Outline>
struct Rival {
  Outline outline;
  int category;
};

struct SuppressionArgs {
  /// Small blocks spread one picture's rows over the multiprocessors.
  static constexpr int kScoringThreads = 64;

  runtime::Suppression job;
  int blocks_per_picture;
  /// For each picture: its number of candidates, from 0; room for all their keys; and room for its rivals.
  int* counts;
  uint64_t* keys;
  Rival<runtime::Gaussian>* rivals;

  /// An oriented box hides worse ones even if it is hidden itself.
  OCTAVO_HOST_DEVICE int64_t most_rivals() const {
    return job.layout.is_oriented ? job.max_candidates : job.max_detections;
  }
};

/// A thread for each row.
KernelEntry<SuppressionArgs> scoring_kernel(bool reads_halves);
/// A block of kRound threads for each picture.
KernelEntry<SuppressionArgs> suppression_kernel(bool is_oriented);

}  // namespace octavo::cuda
