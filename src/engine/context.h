#pragma once

#include "engine/engine.h"
#include "engine/tail.h"
#include "runtime/executor.h"

namespace octavo::engine {

/// One stream of calls to an engine, with its own memory. Each thread needs its own.
class Context {
 public:
  explicit Context(std::shared_ptr<Engine> engine);

  Engine& engine() const { return *engine_; }
  runtime::Executor& executor() { return executor_; }

  /// Writes into the tensors of `outputs` where they have the right shape, so a repeated call allocates
  /// nothing.
  void run(const NamedTensors& inputs, NamedTensors& outputs);
  NamedTensors run(const NamedTensors& inputs, const runtime::Observer& observer = {});

  /// The first and last parts of run(), around Executor::enqueue. `inputs` must last until the stream is
  /// idle.
  void upload(const NamedTensors& inputs);
  void download(NamedTensors& outputs);

 private:
  void select_plan(const NamedTensors& inputs);

  std::shared_ptr<Engine> engine_;
  runtime::Executor executor_;
  std::optional<NamedShapes> shapes_;
  /// Of the selected plan if `tail_is_current_`.
  std::unique_ptr<Tail> tail_;
  bool tail_is_current_ = false;
};

}  // namespace octavo::engine
