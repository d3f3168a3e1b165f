#pragma once

#include <optional>
#include <string>
#include <vector>

#include "octavo/device.h"
#include "octavo/shape_range.h"

namespace octavo {

struct InspectOptions {
  /// An ONNX file or an engine.
  std::string model;
  /// If empty, an engine's opt shapes, or the model's own with a batch of 1.
  NamedShapes shapes;
  DeviceOptions device;
  /// Whose rules the file is checked against: as QuantizeOptions::target. If empty, the target that the
  /// file records, or else "tensorrt".
  std::string target;
  /// In place of `model`, what trtexec wrote for --exportLayerInfo, and for --exportProfile if at hand.
  std::string trt_layers;
  std::string trt_profile;
  /// In place of the device's name, what to plan and price for: "cpu", or a GPU that need not be present,
  /// such as "t4" or "h100".
  std::string planned_for;
};

struct TensorRecord {
  std::string name;
  DType type = DType::Float32;
  Shape shape;
  /// "plain" for ONNX's order, or "channels-last".
  std::string layout;
  /// For an input, the positions of the layers that write it. An input of the model has none.
  std::vector<int64_t> producers;
  bool is_constant = false;
  bool is_model_output = false;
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
  /// Why it runs in float, converts, or runs on the slow reference kernel; otherwise empty.
  std::string reason;
  /// What would change that, if anything would.
  std::string cure;
  /// From a TensorRT profile.
  std::optional<double> milliseconds;
  /// 1 if it leaves the device or runs on the reference kernel, and else 0.
  int64_t host_steps = 0;
  /// Its share of a rough estimate of its kernel's time. There is none where shapes depend on the data.
  std::optional<double> estimated_ms;
  /// The path of its PyTorch module, where the exporter recorded that beside the names; otherwise empty.
  std::string module_path;
};

/// The nodes that break one of the target's rules.
struct Finding {
  /// Whether the target would refuse the file. Otherwise it would accept it, and may fuse less.
  bool rejected = false;
  /// A stable name, such as "zero-point".
  std::string rule;
  std::string message;
  std::string cure;
  std::vector<std::string> nodes;
};

/// What an engine file says of itself. A text that it does not record is empty.
struct EngineRecord {
  ShapeRange range;
  /// The steps that pictures go through first.
  std::string preprocess;
  /// With --image-input, the steps that the engine does itself.
  std::string image_input;
  std::string recipe;
  /// The name of the ONNX file that it was built from.
  std::string source;
  int64_t file_bytes = 0;
};

struct Inspection {
  std::string device;
  NamedShapes shapes;
  /// From 0 to 1.
  double int8_mac_share = 0;
  /// The memory that one context needs for activations.
  int64_t activation_bytes = 0;
  std::vector<LayerRecord> layers;
  /// Empty for TensorRT's own layers.
  std::string target;
  /// Those that would be rejected come first.
  std::vector<Finding> findings;
  /// Why there are no layers, for a file that could be checked but not compiled.
  std::string not_compiled;
  /// The sums over the layers. Both are set unless the layers are TensorRT's, or none were compiled.
  std::optional<int64_t> host_steps;
  std::optional<double> estimated_ms;
  /// Absent for an ONNX file.
  std::optional<EngineRecord> engine;

  bool accepted() const { return findings.empty() || !findings.front().rejected; }
};

Inspection inspect(const InspectOptions& options);

}  // namespace octavo
