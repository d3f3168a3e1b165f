#pragma once

#include <functional>
#include <map>
#include <span>

#include "engine/parts.h"
#include "ops/infer.h"
#include "runtime/plan.h"

namespace octavo::engine {

/// Runs the part of a model whose shapes depend on the data. Its stretches become engines of their own: all
/// that follows a Resize by a ratio, or products that treat each row alone, as a detector's second stage
/// treats its boxes. The rest goes node by node on the host.
class Tail {
 public:
  Tail(Graph graph, PartContexts& parts);

  /// For a large input of which only some first rows are read, the input that holds its true shape; else
  /// null.
  const std::string* shape_of_padded(const std::string& input) const;

  /// Hears of each node or stretch in turn, once it has run, and of the types that its tensors had.
  using Timer =
      std::function<void(std::span<const Node> nodes, const ops::TypeMap& types, double milliseconds)>;
  NamedTensors run(const NamedTensors& inputs, const Timer& timer = {});

 private:
  struct Stretch {
    Graph graph;
    bool keeps_rows_apart = false;
  };

  std::vector<Tensor> run_stretch(Stretch& stretch, std::span<const Tensor> arguments);

  /// One node stands for each stretch, and is found by the name of its first output.
  Graph graph_;
  std::map<std::string, Stretch> stretches_;
  std::map<std::string, std::string> shapes_of_padded_;
  PartContexts& parts_;
};

/// For each output of the plan's program, the caller's name for its buffer, as
/// octavo::Engine::output_capacities describes them. Nothing if some of the work comes after the plan.
std::optional<std::map<std::string, std::string>> buffer_names(const runtime::Plan& plan);

}  // namespace octavo::engine
