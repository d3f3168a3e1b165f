#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "octavo/device.h"
#include "octavo/port.h"
#include "octavo/shape_range.h"

namespace octavo {

namespace engine {
class Engine;
class Context;
}  // namespace engine

/// Runs an engine, with memory and a device stream of its own. Each thread needs its own context.
class Context {
 public:
  NamedTensors run(const NamedTensors& inputs);
  /// Writes into the tensors of `outputs` where they have the right shape, so a repeated call allocates
  /// nothing.
  void run(const NamedTensors& inputs, NamedTensors& outputs);

 private:
  friend class Engine;
  explicit Context(std::shared_ptr<engine::Context> context) : context_(std::move(context)) {}

  std::shared_ptr<engine::Context> context_;
};

/// A model that is ready to run on a device. Threads may share it, and its contexts share its weights.
class Engine {
 public:
  /// `path` is an engine or an ONNX file.
  explicit Engine(const std::string& path, const DeviceOptions& device = {});

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// An ONNX file has none, and takes any shape that the model allows.
  const std::optional<ShapeRange>& shape_range() const;

  Context create_context() const;

 private:
  std::shared_ptr<engine::Engine> engine_;
};

}  // namespace octavo
