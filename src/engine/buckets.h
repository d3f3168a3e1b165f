#pragma once

#include "compiler/padding/padded_model.h"
#include "engine/bucket_layout.h"
#include "runtime/executor.h"

namespace octavo::engine {

/// Plans of a padded model that between them serve a range, so that a new shape has nothing to compile: it
/// takes the plan of its box, and is bound by copying its sizes. It never changes, so contexts share it.
class Buckets {
 public:
  using PlanPointer = std::shared_ptr<const runtime::Plan>;

  /// How a set of shapes is served.
  struct Call {
    PlanPointer plan;
    /// Those of the symbols.
    Shape values;
  };

  /// `original` has the ports that callers know. There is a plan for each box, made for its largest shapes.
  Buckets(const Graph& original, compiler::padding::SymbolicInputs inputs,
          const compiler::padding::PaddedModel& model, std::vector<SymbolBox> boxes,
          std::vector<PlanPointer> plans);

  const std::vector<PlanPointer>& plans() const { return plans_; }
  /// Nothing if no box holds the shapes.
  std::optional<Call> find(const NamedShapes& shapes) const;
  NamedShapes output_shapes(const Call& call) const;

  /// Whether the inputs can be read now, or only after the work that the executor's stream follows.
  enum class Inputs { Ready, Pending };
  /// Enqueue the copies on either side of the call's plan, which the executor has selected. The outputs have
  /// their shapes.
  void upload(const Call& call, const NamedTensors& inputs, Inputs state, runtime::Executor& executor) const;
  void download(NamedTensors& outputs, runtime::Executor& executor) const;

 private:
  std::vector<std::string> input_names_, output_names_;
  compiler::padding::SymbolicInputs inputs_;
  std::vector<compiler::padding::SymbolicShape> outputs_;
  std::vector<SymbolBox> boxes_;
  std::vector<PlanPointer> plans_;
};

}  // namespace octavo::engine
