#pragma once

#include <span>

#include "backends/cpu/conv/conv_form.h"
#include "runtime/weight_cache.h"

namespace octavo::cpu {

/// A layer's weights in the order in which its multiplier reads them, shared through the cache.
class PackedWeights {
 public:
  struct PanelData {
    const int32_t* initial;
    const int8_t* weights;
    /// See runs.h.
    std::span<const uint8_t> run_lengths;
    std::span<const int32_t> extra_steps;
  };

  PackedWeights(const ConvForm& form, const ir::ConvWeights& weights, runtime::WeightCache& cache);

  PanelData panel(size_t index) const;
  /// All that belongs to the panels of a strip.
  std::span<const int8_t> bytes(const Strip& strip) const;
  size_t size() const { return buffer_.size; }

 private:
  runtime::Buffer buffer_;
};

}  // namespace octavo::cpu
