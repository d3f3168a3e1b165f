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

/// A dense row-major array that the caller owns, in the memory of the engine's device.
struct DeviceTensor {
  void* data = nullptr;
  DType type = DType::Float32;
  Shape shape;
};
using NamedDeviceTensors = std::map<std::string, DeviceTensor>;

/// Runs an engine, with memory and a device stream of its own. Each thread needs its own context.
class Context {
 public:
  NamedTensors run(const NamedTensors& inputs);
  /// Writes into the tensors of `outputs` where they have the right shape, so a repeated call allocates
  /// nothing.
  void run(const NamedTensors& inputs, NamedTensors& outputs);
  /// Runs after the work that is already on `stream`, a cudaStream_t, and before what is put on it next, and
  /// returns without waiting. Kernels use the tensors where they lie if they are aligned as cudaMalloc
  /// aligns. The outputs are those that Engine::output_capacities lists. On the CPU it returns when it is
  /// done. It can be captured in a CUDA graph, which must not outlive the context, or run beside its other
  /// calls.
  void enqueue(const NamedDeviceTensors& inputs, const NamedDeviceTensors& outputs, void* stream);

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

  /// The number of the GPU that it runs on, if it runs on one.
  std::optional<int> gpu() const;
  /// Compiles for these shapes now, and keeps the result, so that no call has to. An engine file is prepared
  /// for the three shapes of its range when it is loaded, and on a GPU often for all the others.
  void prepare(const NamedShapes& inputs) const;
  /// Nothing if they depend on the inputs' values.
  std::optional<NamedShapes> output_shapes(const NamedShapes& inputs) const;
  /// The tensors that Context::enqueue writes, or nothing if it cannot be used. An output whose shape depends
  /// on the values is given room for the largest, and fills that from the start of each axis. Its true shape
  /// goes to an INT64 vector named "NAME.shape", which is listed too.
  std::optional<NamedShapes> output_capacities(const NamedShapes& inputs) const;

  /// The working memory on the device that a context takes at its first call, to serve the whole range. It is
  /// 0 for an ONNX file, whose contexts grow as they meet larger shapes.
  size_t context_bytes() const;
  Context create_context() const;
  /// One that takes no more than `most_bytes` of it, and refuses the shapes that need more.
  Context create_context(size_t most_bytes) const;
  /// Host memory that a GPU copies at full speed, while other contexts compute. Its elements are not set.
  Tensor pinned_tensor(DType type, Shape shape) const;

 private:
  friend class Predictor;

  std::shared_ptr<engine::Engine> engine_;
};

}  // namespace octavo
