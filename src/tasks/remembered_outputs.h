#pragma once

#include <map>
#include <optional>

#include "octavo/tensor.h"

namespace octavo::tasks {

/// One model's outputs for the batches that it has run, so that it need not run them again for each model
/// that is compared with it.
class RememberedOutputs {
 public:
  explicit RememberedOutputs(size_t most_bytes = size_t{64} << 20) : spare_bytes_(most_bytes) {}

  /// Does nothing if they do not fit.
  void add(const NamedTensors& inputs, const NamedTensors& outputs);
  std::optional<NamedTensors> find(const NamedTensors& inputs) const;

 private:
  size_t spare_bytes_;
  /// By the digest of the inputs, since a sample has another position in each subset of the data.
  std::map<uint64_t, NamedTensors> outputs_;
};

}  // namespace octavo::tasks
