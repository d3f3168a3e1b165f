#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "graph/graph.h"

namespace octavo::engine {

class Context;
class Engine;
struct Device;

/// The engines for the parts of a model that run apart from its plan: the stretches of a tail, and the bodies
/// of If and Loop. All of its plans and contexts share them. Thread-safe.
class PartEngines {
 public:
  std::shared_ptr<Engine> find_or_make(const Graph& part, const std::shared_ptr<Device>& device);

 private:
  std::mutex mutex_;
  /// The most recently used first.
  std::list<std::pair<Graph, std::shared_ptr<Engine>>> engines_;
};

/// One context's own contexts for those engines.
class PartContexts {
 public:
  explicit PartContexts(Engine& whole) : whole_(whole) {}

  /// Its inputs are those given, whatever ports it declares.
  NamedTensors run(const Graph& part, const NamedTensors& inputs);
  /// The context that run() uses.
  std::shared_ptr<Context> context_for(const Graph& part, const NamedTensors& inputs);

 private:
  Engine& whole_;
  std::list<std::pair<Graph, std::shared_ptr<Context>>> contexts_;
};

}  // namespace octavo::engine
