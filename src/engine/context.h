#pragma once

#include "engine/engine.h"
#include "engine/tail.h"
#include "runtime/executor.h"

namespace octavo::engine {

/// One stream of calls to an engine, with its own memory. Each thread needs its own.
class Context {
 public:
  /// It refuses shapes that need more working memory than `most_bytes`.
  explicit Context(std::shared_ptr<Engine> engine, size_t most_bytes = SIZE_MAX);

  Engine& engine() const { return *engine_; }
  runtime::Executor& executor() { return executor_; }

  /// Writes into the tensors of `outputs` where they have the right shape, so a repeated call allocates
  /// nothing.
  void run(const NamedTensors& inputs, NamedTensors& outputs);
  NamedTensors run(const NamedTensors& inputs, const runtime::Observer& observer = {});

  /// As octavo::Context::enqueue. The tensors wrap memory of the device.
  void enqueue(const NamedTensors& inputs, NamedTensors outputs, void* stream);

  /// The first and last parts of run() with the shapes' own plan, around Executor::enqueue. `inputs` must
  /// last until the stream is idle.
  void upload(const NamedTensors& inputs);
  void download(NamedTensors& outputs, const Tail::Timer& timer = {});
  /// In place of upload(), for a caller that brings its own plan and writes the inputs itself.
  void select(const std::shared_ptr<const runtime::Plan>& plan);

 private:
  void check_types(const NamedTensors& inputs) const;
  void find_plan(const NamedTensors& inputs);
  void record_range_plans();
  /// Selects the plan of the bucket that serves the inputs, if one does.
  std::optional<Buckets::Call> select_bucket(const NamedTensors& inputs);
  void run_bucket(const Buckets::Call& call, const NamedTensors& inputs, NamedTensors& outputs);
  void enqueue_bucket(const Buckets::Call& call, const NamedTensors& inputs, NamedTensors& outputs,
                      void* stream);
  void check_output(const Tensor& given, const std::string& name, DType type, const Shape& shape) const;
  runtime::Borrowed borrow(const NamedTensors& inputs, const NamedTensors& outputs) const;
  NamedTensors as_outputs_of_program(const NamedTensors& buffers) const;

  std::shared_ptr<Engine> engine_;
  size_t most_bytes_;
  bool has_recorded_range_ = false;
  PartContexts parts_;
  runtime::Executor executor_;
  /// Kept so that a repeated call allocates nothing.
  std::vector<runtime::Upload> uploads_;
  /// Those of the last call.
  std::optional<NamedShapes> shapes_;
  /// Of the selected plan, once that has run.
  std::optional<Tail> tail_;
  std::shared_ptr<const runtime::Plan> plan_;
};

}  // namespace octavo::engine
