#pragma once

#include <map>
#include <memory>

#include "engine/device.h"
#include "graph/graph.h"

namespace octavo::engine {

class Context;

/// Runs the part of a model whose shapes depend on the data. Most of it goes node by node on the host. A
/// stretch of products that treats each row alone, as a detector's second stage treats its boxes, becomes an
/// engine of its own.
class Tail {
 public:
  Tail(Graph graph, std::shared_ptr<Device> device);
  Tail(const Tail&) = delete;
  Tail& operator=(const Tail&) = delete;
  ~Tail();

  NamedTensors run(const NamedTensors& inputs);

 private:
  struct Stretch {
    Graph graph;
    std::unique_ptr<Context> context;
  };

  std::vector<Tensor> run_stretch(Stretch& stretch, const Tensor& rows);

  /// One node stands for each stretch, and is found by the name of its first output.
  Graph graph_;
  std::map<std::string, Stretch> stretches_;
  std::shared_ptr<Device> device_;
};

}  // namespace octavo::engine
