#pragma once

#include "data/datasets/dataset.h"
#include "engine/device.h"
#include "graph/graph.h"

namespace octavo::comparison {

inline constexpr size_t kMostNamed = 10;

struct Blame {
  /// That of an ONNX node.
  std::string name;
  /// The loss at the outputs when only this layer is in INT8.
  double loss = 0;
};

/// The INT8 layers of `quantized` that do most harm to the outputs of `float_model`, the worst first. Both
/// are prepared, and one sample takes `macs`. The model runs a bounded number of times on a few of the
/// samples, so the time is linear in its size. Where the two models do not fit together, it warns and finds
/// none. The float model's `decisions` are among its outputs, and are given to the other.
std::vector<Blame> blame_layers(const Graph& float_model, const Graph& quantized, int64_t macs,
                                const std::shared_ptr<const data::Dataset>& samples,
                                const std::shared_ptr<engine::Device>& device,
                                const std::vector<Port>& decisions = {});

std::vector<std::string> names_of(std::span<const Blame> blamed);

}  // namespace octavo::comparison
