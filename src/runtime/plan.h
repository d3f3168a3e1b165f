#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "runtime/backend.h"

namespace octavo::runtime {

struct Step;

/// A set of steps that holds, with each, all before it on its branch.
struct Frontier {
  /// For each branch, one more than the index of the last, or 0.
  std::array<uint32_t, kMostBranches> ends{};

  void include(size_t index, const Step& step);
  void join(const Frontier& other);
  void intersect(const Frontier& other);
  bool contains(const Frontier& other) const;
};

/// One kernel, and the layers that it runs.
struct Step {
  size_t first_layer = 0;
  size_t layer_count = 1;
  std::string tactic;
  /// Null if the back end only plans.
  std::unique_ptr<Kernel> kernel;
  double estimated_ms = 0;
  /// The back end had no kernel, so this is the reference one, on the host.
  bool is_fallback = false;
  /// Values that live only inside the kernel are in neither list.
  std::vector<ir::ValueId> reads;
  std::vector<ir::ValueId> writes;
  /// Those of Program::observed that are complete after this step.
  std::vector<ir::ValueId> observed;

  /// The steps of one branch run in their order. Those of different branches may run side by side.
  int branch = 0;
  /// The steps that it waits for, the one of its own branch first; and all that have ended by then.
  std::vector<size_t> after;
  Frontier ended;
};

/// A step over those layers, with its reads and writes filled in and no kernel yet.
Step outline_step(const ir::Program& program, size_t first_layer, size_t layer_count);

/// Where values lie in one block of memory.
struct MemoryPlan {
  /// By the value that owns the memory.
  std::map<ir::ValueId, size_t> offsets;
  size_t workspace_offset = 0;
  size_t bytes = 0;
};

/// All that is needed to run a model at one set of input shapes. It never changes, so contexts share it.
struct Plan {
  Plan() = default;
  Plan(const Plan&) = delete;  // The kernels point into the program.
  Plan& operator=(const Plan&) = delete;

  ir::Program program;
  std::vector<Step> steps;
  MemoryPlan memory;
  std::map<ir::ValueId, Buffer> constants;
  /// The nodes from the first data-dependent shape on. Their inputs are among the program's outputs.
  std::optional<Graph> tail;

  std::span<const ir::Layer> layers_of(const Step& step) const {
    return std::span(program.layers).subspan(step.first_layer, step.layer_count);
  }
};

}  // namespace octavo::runtime
