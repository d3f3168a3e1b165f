#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "compiler/layout/half_values.h"
#include "compiler/model_compiler.h"
#include "compiler/tune/tune.h"
#include "engine/buckets.h"
#include "engine/device.h"
#include "engine/parts.h"
#include "engine/plan_cache.h"
#include "octavo/shape_range.h"
#include "ops/weight_memo.h"

namespace octavo::engine {

struct EngineOptions {
  /// Complete, as complete_range makes it. Without one, any shape that the model takes is accepted.
  std::optional<ShapeRange> range;
  /// Tensors that an observer must be able to read.
  compiler::TensorNames kept;
  compiler::TacticChoices choices;
  /// The file that it came from, to name in errors.
  std::string source = "the model";
  /// What it was built with. A device's own setting, unless that is Auto, takes its place.
  FloatType float_type = FloatType::Auto;
};

/// A model on a device. A shape that no bucket serves gets a plan at its first use, and the recent ones are
/// kept. Thread-safe.
class Engine {
 public:
  static constexpr double kMostSecondsAtLoading = 2;

  Engine(Graph model, std::shared_ptr<Device> device, EngineOptions options = {});

  /// The model after the portable passes. Its ports and metadata are the file's.
  const Graph& graph() const { return graph_; }
  const EngineOptions& options() const { return options_; }
  const std::shared_ptr<Device>& device() const { return device_; }
  PartEngines& parts() { return parts_; }

  std::shared_ptr<const runtime::Plan> plan(const NamedShapes& shapes,
                                            PlanCache::Keep keep = PlanCache::Keep::WhileRecent);

  /// Makes the plans of the range's three shapes, if it has one, and keeps them. It goes on to prepare_range,
  /// unless a plan is estimated to take under a fifth of a call, as for a large model on a CPU. Call it
  /// before other threads use the engine.
  void prepare_tuned_shapes(double most_seconds = kMostSecondsAtLoading);
  /// If the range has few shapes, makes and keeps the plans of as many as it can in that time. Otherwise it
  /// makes buckets, unless the model cannot be padded or would be slow. Those are made whatever the time, so
  /// that results never depend on a clock.
  void prepare_range(double most_seconds = kMostSecondsAtLoading);
  /// The plans that prepare_range made.
  const std::vector<PlanCache::PlanPointer>& range_plans() const { return range_plans_; }
  /// Null if there are none.
  const Buckets* buckets() const { return buckets_ ? &*buckets_ : nullptr; }
  /// Nothing if the shapes are to have a plan of their own, as those that are kept always do.
  std::optional<Buckets::Call> find_bucket(const NamedShapes& shapes);
  /// Does whatever a first call with these shapes would have to compile. Nothing if they depend on the data.
  std::optional<NamedShapes> output_shapes(const NamedShapes& inputs);
  /// The working memory that a context takes at its first call, to serve the whole range. It is 0 until the
  /// tuned shapes are prepared.
  size_t context_bytes() const { return context_bytes_; }

  /// Measures tactics at the range's three shapes, and on a GPU between them and in its buckets too. Call it
  /// before other threads use the engine.
  void tune(compiler::Timings& timings);

 private:
  std::optional<compiler::HalfPolicy> stored_halves() const;
  compiler::Compiled compile(compiler::ModelCompiler& with, const NamedShapes& shapes);
  std::vector<PlanCache::PlanPointer> keep_plans(std::span<const NamedShapes> grid, double most_seconds);
  Buckets make_buckets(compiler::padding::SymbolicInputs inputs);
  void tune_buckets(compiler::Timings& timings);
  std::shared_ptr<const runtime::Plan> make_plan(const NamedShapes& shapes);

  compiler::HalfPolicy halves_;
  Graph graph_;
  std::shared_ptr<Device> device_;
  EngineOptions options_;
  compiler::ModelCompiler compiler_;
  ops::WeightMemo memo_;
  PlanCache plans_;
  std::optional<Buckets> buckets_;
  std::vector<PlanCache::PlanPointer> range_plans_;
  PartEngines parts_;
  std::atomic<size_t> context_bytes_ = 0;
};

}  // namespace octavo::engine
