#pragma once

#include "octavo/finetune.h"
#include "octavo/tensor.h"

// The format is described in docs/formats.md.

namespace octavo::finetuning {

/// What a run has done so far, besides the state that is on the device.
struct History {
  /// Updates made.
  int64_t step = 0;
  /// Of the batches of the epoch in hand.
  double loss_sum = 0;
  std::vector<FinetuneEpoch> epochs;
  int64_t best_epoch = 0;
  /// The model's trained constants after that epoch; none for epoch 0.
  NamedTensors best;
};

struct Checkpoint {
  History history;
  NamedTensors state;
};

/// `run` identifies the models, the samples and the settings.
void save_checkpoint(const std::string& path, uint64_t run, const Checkpoint& checkpoint);
/// Refuses a damaged one, and one of another run.
Checkpoint load_checkpoint(const std::string& path, uint64_t run);

}  // namespace octavo::finetuning
