#pragma once

#include <string>
#include <vector>

#include "octavo/device.h"
#include "octavo/tensor.h"

namespace octavo {

struct InspectOptions {
  /// An ONNX file or an engine.
  std::string model;
  /// If empty, an engine's opt shapes, or the model's own with a batch of 1.
  NamedShapes shapes;
  DeviceOptions device;
};

struct TensorRecord {
  std::string name;
  DType type = DType::Float32;
  Shape shape;
  /// "plain" for ONNX's order, or "channels-last".
  std::string layout;
};

/// One fused layer.
struct LayerRecord {
  std::string name;
  /// Such as "Conv+Add+Relu".
  std::string kind;
  /// The ONNX nodes that it stands for.
  std::vector<std::string> nodes;
  /// The type that it computes on: "int8", "float32" and so on.
  std::string precision;
  std::vector<TensorRecord> inputs;
  std::vector<TensorRecord> outputs;
  std::string tactic;
  /// Its kernel's position in the plan. Layers that run as one kernel share it.
  int64_t step = 0;
  int64_t macs = 0;
  /// Read and written, weights included.
  int64_t bytes = 0;
  /// Why it runs in float, or on the slow reference kernel; otherwise empty.
  std::string reason;
};

struct Inspection {
  std::string device;
  NamedShapes shapes;
  /// From 0 to 1.
  double int8_mac_share = 0;
  /// The memory that one context needs for activations.
  int64_t activation_bytes = 0;
  std::vector<LayerRecord> layers;
};

Inspection inspect(const InspectOptions& options);

}  // namespace octavo
