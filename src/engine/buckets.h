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
          std::vector<PlanPointer> plans, const runtime::Backend& backend);

  const std::vector<PlanPointer>& plans() const { return plans_; }
  /// Nothing if no box holds the shapes.
  std::optional<Call> find(const NamedShapes& shapes) const;
  NamedShapes output_shapes(const Call& call) const;

  /// Where a call's sizes are copied from. The host is quicker, but the Call must then last until the copy is
  /// done.
  enum class Sizes { FromHost, FromDevice };
  /// Enqueue the copies on either side of the call's plan, which the executor has selected. The outputs have
  /// their shapes.
  void upload(const Call& call, const NamedTensors& inputs, Sizes sizes, runtime::Executor& executor) const;
  void download(NamedTensors& outputs, runtime::Executor& executor) const;

 private:
  std::vector<std::string> input_names_, output_names_;
  compiler::padding::SymbolicInputs inputs_;
  std::vector<compiler::padding::SymbolicShape> outputs_;
  std::vector<SymbolBox> boxes_;
  std::vector<PlanPointer> plans_;
  /// 0, 1, 2 and so on, for copies that a caller's graph may replay at any time.
  runtime::Buffer numbers_;
};

}  // namespace octavo::engine
