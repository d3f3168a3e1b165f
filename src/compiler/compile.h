#pragma once

#include <memory>

#include "compiler/graph_facts.h"
#include "compiler/tune/tactic_choices.h"
#include "passes/bounds/bound_shapes.h"
#include "runtime/plan.h"
#include "runtime/weight_cache.h"

namespace octavo::compiler {

/// The rewrites that do not depend on shapes, done once a model. The result is for compile() alone.
Graph prepare(Graph graph);

/// passes::specialise, except that the `kept` tensors survive even where their nodes do nothing at these
/// shapes.
void specialise_keeping(Graph& graph, const NamedShapes& inputs, const TensorNames& kept);

struct Compiled {
  ir::Program program;
  std::optional<Graph> tail;
  /// What the program was lowered from.
  Graph graph;
};

/// Specialises a prepared graph to concrete input shapes, and fuses it.
Compiled compile(Graph graph, const NamedShapes& inputs, const TensorNames& kept = {},
                 const passes::PaddingBudget& budget = passes::PaddingBudget::of_host());

passes::PaddingBudget padding_budget_of(const runtime::Backend& backend);

/// A back end with its packed weights.
struct LoadedBackend {
  explicit LoadedBackend(std::shared_ptr<const runtime::Backend> device)
      : backend(std::move(device)), weights(*backend) {}

  std::shared_ptr<const runtime::Backend> backend;
  runtime::WeightCache weights;
};

/// Gives each layer a kernel, from `fallback` where `primary` has none, and each value its memory. If
/// `primary` only plans, the steps have tactics and estimates but no kernels, and no constant is loaded.
std::shared_ptr<const runtime::Plan> make_plan(Compiled compiled, LoadedBackend& primary,
                                               LoadedBackend& fallback, const TacticChoices& choices);

}  // namespace octavo::compiler
