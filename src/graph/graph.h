#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/node.h"
#include "octavo/port.h"

namespace octavo {

/// What a model says about itself. None of it is needed to run, and all of it survives quantization.
struct ModelInfo {
  std::string graph_name;
  std::string description;
  std::string domain;
  int64_t model_version = 0;
  std::map<std::string, std::string> metadata;
};

/// The IR: an ONNX graph at opset 13 or later. Copies are cheap, because they share their constants'
/// elements; so a rewrite makes new tensors and never changes one in place.
struct Graph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// In an order in which they can run.
  std::vector<Node> nodes;
  std::map<std::string, Tensor, std::less<>> constants;
  int64_t opset = 13;
  ModelInfo info;

  /// The constant of that name, or null.
  const Tensor* constant(std::string_view name) const {
    const auto found = constants.find(name);
    return found == constants.end() ? nullptr : &found->second;
  }
};

}  // namespace octavo
