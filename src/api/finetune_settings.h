#pragma once

#include "finetune/trainer.h"

namespace octavo::api {

/// FinetuneOptions, checked and parsed before any work is done.
struct FinetuneSettings {
  explicit FinetuneSettings(const FinetuneOptions& options);

  finetuning::Loss::Kind loss;
  std::string loss_name;
  finetuning::Optimizer optimizer;
  /// Absent if the user did not say.
  std::optional<finetuning::Augmentation> augmentation;
  std::string checkpoint;
};

}  // namespace octavo::api
