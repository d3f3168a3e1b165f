#pragma once

#include <span>

#include "engine/engine.h"

namespace octavo::comparison {

/// The float model's tensors at a few cuts through its graph, for some batches. A model that differs from it
/// only beyond a cut starts there, which about halves the work of putting one layer at a time in INT8.
class HeadStart {
 public:
  /// It keeps as many cuts as fit in a fixed amount of memory.
  HeadStart(Graph float_model, std::span<const NamedTensors> batches,
            const std::shared_ptr<engine::Device>& device);

  size_t batch_count() const { return values_.size(); }
  /// The model, with inputs in place of the kept tensors that it computes just as the float model does.
  Graph shorten(Graph model) const;
  /// Those that a shortened model takes for one of the batches.
  NamedTensors inputs_of(const Graph& shortened, size_t batch) const;

 private:
  Graph float_model_;
  std::vector<Port> kept_;
  /// By batch, its inputs and the kept tensors.
  std::vector<NamedTensors> values_;
  /// It holds the packed float weights, which a model that starts late would let go and the next pack again.
  std::shared_ptr<engine::Engine> engine_;
};

}  // namespace octavo::comparison
