#include "engine/engine.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/pages.h"
#include "base/parallel.h"
#include "base/scoped.h"
#include "base/stopwatch.h"
#include "base/thread_limit.h"
#include "engine/half_record.h"
#include "engine/shape_grid.h"
#include "engine/shape_ladder.h"
#include "engine/shapes.h"

namespace octavo::engine {
namespace {

constexpr size_t kMostRecentPlans = 64;
// Each takes time at loading, and a recording in every context.
constexpr size_t kMostRangePlans = 128;
// Each thread that plans a range rewrites the graph for itself.
constexpr int kMostPlanningThreads = 4;
// What masks and packing may add to the estimate of the largest shapes. Any model needs a few small kernels.
// They are worth more where a plan costs several calls: on a GPU, and for a small model on a CPU.
constexpr double kMostMaskingShare = 0.2, kMostMaskingShareOfLongCall = 0.02, kMostMaskingKernels = 8;
// A GPU's plans are small, and its calls so short that packing takes part of a tenth. Estimates miss how much
// a kernel that mostly waits is slowed by more rows.
constexpr BoxRule kBoxRuleOnGpu{.share = 0.05, .growth = 0.25};
// BERT, YOLOv8 and DETR took 0.015 to 0.026 on a Zen 5.
constexpr double kPlanningMsOfNode = 0.02;
// Of a call. To save less, a CPU would take ten times as long to load, and twice the memory.
constexpr double kLeastPlanningShare = 0.2;

double estimated_ms_of(const runtime::Plan& plan) {
  double total = 0;
  for (const runtime::Step& step : plan.steps) total += step.estimated_ms;
  return total;
}

double planning_ms_of(const Graph& graph) {
  return kPlanningMsOfNode * static_cast<double>(graph.nodes.size());
}

// A CPU's kernels are made for the number of threads that the caller may use.
void plan_side_by_side(int64_t count, const std::function<void(int64_t)>& plan_one) {
  const ThreadLimit callers(thread_count());
  const auto within_limit = [&](int64_t i) {
    const Scoped limit(callers);
    plan_one(i);
  };
  parallel_for(count, within_limit, kMostPlanningThreads);
}

// A file that is typed FP16 keeps some tensors FP32 for a reason, so it is followed even under "fp16".
compiler::HalfPolicy half_policy(const Graph& model, const Device& device, FloatType stored) {
  const FloatType type = device.float_type_or(stored);
  if (type == FloatType::Fp32) return {};
  compiler::HalfPolicy policy{.attention = true};
  if (!device.backend().stores_halves()) return policy;
  policy.follow(model);
  policy.everything = type == FloatType::Fp16 && policy.tensors.empty();
  if (auto fitting = type == FloatType::Auto ? load_half_record(model) : std::nullopt)
    policy.ranges.emplace(model, std::move(*fitting));
  return policy;
}

Graph prepare_to_last(Graph model) {
  const Scoped lasting(LastingTensors{});
  return compiler::prepare(std::move(model));
}

}  // namespace

Engine::Engine(Graph model, std::shared_ptr<Device> device, EngineOptions options)
    : halves_(half_policy(model, *device, options.float_type)),
      graph_(prepare_to_last(std::move(model))),
      device_(std::move(device)),
      options_(std::move(options)),
      compiler_(graph_, options_.kept, stored_halves(),
                options_.range && options_.range->min != options_.range->max,
                compiler::padding_budget_of(device_->backend())),
      plans_(kMostRecentPlans) {}

std::optional<compiler::HalfPolicy> Engine::stored_halves() const {
  return device_->backend().stores_halves() ? std::optional(halves_) : std::nullopt;
}

compiler::Compiled Engine::compile(compiler::ModelCompiler& with, const NamedShapes& shapes) {
  const Scoped lasting(LastingTensors{});
  compiler::Compiled compiled = with.compile(shapes);
  for (ir::Layer& layer : compiled.program.layers) {
    if (auto* attention = std::get_if<ir::AttentionLayer>(&layer.work))
      attention->allows_half = halves_.attention;
  }
  return compiled;
}

std::shared_ptr<const runtime::Plan> Engine::make_plan(const NamedShapes& shapes) {
  const NamedShapes complete = complete_shapes(graph_.inputs, shapes, 0);
  if (options_.range) check_in_range(*options_.range, complete);
  const Scoped<ops::WeightMemo*> memo(&memo_);
  auto plan = compiler::make_plan(compile(compiler_, complete), device_->primary, device_->fallback,
                                  options_.choices);
  memo_.age();
  return plan;
}

std::shared_ptr<const runtime::Plan> Engine::plan(const NamedShapes& shapes, PlanCache::Keep keep) try {
  return plans_.find_or_make(
      shapes, keep, [&] { return with_context(options_.source, [&] { return make_plan(shapes); }); });
} catch (const Error& error) {
  throw with_disagreement(error, graph_.inputs, shapes);
}

void Engine::prepare_tuned_shapes(double most_seconds) {
  const auto& range = options_.range;
  if (!range) return;
  size_t most = 0;
  for (const NamedShapes& shapes : {range->min, range->opt, range->max})
    most = std::max(most, plan(shapes, PlanCache::Keep::Always)->memory.bytes);
  // A shape just under the largest may take other tactics, or leave wider gaps between its values.
  context_bytes_ = range->min == range->max ? most : most + most / 8;
  // A range's plans take time at loading and megabytes each, which long calls would not repay.
  const double call_ms = (estimated_ms_of(*plan(range->min)) + estimated_ms_of(*plan(range->max))) / 2;
  if (planning_ms_of(graph_) > kLeastPlanningShare * call_ms) {
    prepare_range(most_seconds);
  } else if (range->min != range->max) {
    log_verbose(
        "{}: each new shape gets a plan of its own, which is estimated to take {:.2f} ms beside a call's "
        "{:.2f}",
        options_.source, planning_ms_of(graph_), call_ms);
  }
}

std::vector<PlanCache::PlanPointer> Engine::keep_plans(std::span<const NamedShapes> grid,
                                                       double most_seconds) {
  const Stopwatch clock;
  std::vector<PlanCache::PlanPointer> plans(grid.size());
  const auto keep = [&](int64_t i) {
    try {
      if (clock.seconds() < most_seconds) plans[i] = plan(grid[i], PlanCache::Keep::Always);
    } catch (const Error& error) {
      // A call with these shapes will say what is wrong with them.
      if (error.kind() != Error::Kind::BadInput) throw;
    }
  };
  plan_side_by_side(std::ssize(grid), keep);
  std::erase(plans, nullptr);
  return plans;
}

Buckets Engine::make_buckets(compiler::padding::SymbolicInputs inputs) {
  const ShapeRange& range = options_.range.value();
  const SymbolBox whole{inputs.least(), inputs.most()};
  const compiler::padding::PaddedModel model = compiler::padding::pad_model_in_cells(graph_, inputs);
  compiler::ModelCompiler padded_compiler(model.graph, model.kept, stored_halves(), true,
                                          compiler::padding_budget_of(device_->backend()));
  const auto plan_for = [&](const Shape& values) {
    const Scoped<ops::WeightMemo*> memo(&memo_);
    compiler::Compiled compiled = compile(padded_compiler, model.shapes_at(inputs, values));
    model.check(compiled.program);
    auto made =
        compiler::make_plan(std::move(compiled), device_->primary, device_->fallback, options_.choices);
    if (made->tail) fail_input("a part of it is planned at run time");
    return made;
  };
  const double most_ms = estimated_ms_of(*plan(range.max));
  const auto largest = plan_for(whole.high);
  const bool is_host = device_->backend().is_host();
  const double share =
      is_host && most_ms > planning_ms_of(graph_) ? kMostMaskingShareOfLongCall : kMostMaskingShare;
  const double allowed_ms =
      (1 + share) * most_ms + kMostMaskingKernels * device_->backend().rates().launch_ms;
  if (estimated_ms_of(*largest) > allowed_ms)
    fail_input("masks would take it from {:.3f} to {:.3f} ms", most_ms, estimated_ms_of(*largest));

  std::vector<SymbolBox> boxes =
      cut_into_boxes(whole, estimated_ms_of(*plan(range.min)), most_ms, (is_host ? 1 : 2) * kMostRangePlans,
                     inputs.cell, is_host ? BoxRule() : kBoxRuleOnGpu);
  std::vector<Buckets::PlanPointer> plans(boxes.size());
  plan_side_by_side(std::ssize(boxes), [&](int64_t i) {
    plans[i] = boxes[i].high == whole.high ? largest : plan_for(boxes[i].high);
  });
  return {graph_, std::move(inputs), model, std::move(boxes), std::move(plans)};
}

void Engine::prepare_range(double most_seconds) {
  if (!range_plans_.empty() || !options_.range || options_.range->min == options_.range->max) return;
  compiler::padding::SymbolicInputs inputs = symbols_of(graph_.inputs, *options_.range);
  if (const auto grid = shape_grid(graph_, inputs, kMostRangePlans)) {
    range_plans_ = keep_plans(*grid, most_seconds);
    log_verbose("{}: {} of its {} shapes are planned", options_.source, range_plans_.size(), grid->size());
  } else {
    try {
      range_plans_ = buckets_.emplace(make_buckets(std::move(inputs))).plans();
      log_verbose("{}: {} buckets serve its range of shapes", options_.source, range_plans_.size());
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) throw;
      log_verbose("{}: each new shape gets a plan of its own, as its inputs cannot be padded: {}",
                  options_.source, error.what());
    }
  }
  for (const auto& made : range_plans_) context_bytes_ = std::max<size_t>(context_bytes_, made->memory.bytes);
}

std::optional<Buckets::Call> Engine::find_bucket(const NamedShapes& shapes) {
  return buckets_ && !plans_.is_pinned(shapes) ? buckets_->find(shapes) : std::nullopt;
}

std::optional<NamedShapes> Engine::output_shapes(const NamedShapes& inputs) {
  if (const auto call = buckets_ ? buckets_->find(inputs) : std::nullopt)
    return buckets_->output_shapes(*call);
  const auto own = plan(inputs);
  if (own->tail) return std::nullopt;
  NamedShapes shapes;
  for (const ir::ValueId id : own->program.outputs) shapes[own->program[id].name] = own->program[id].shape;
  return shapes;
}

void Engine::tune(compiler::Timings& timings) {
  const ShapeRange& range = options_.range.value();
  const auto tune_for = [&](const compiler::Compiled& compiled) {
    compiler::tune(compiled.program, device_->primary, timings, options_.choices);
  };
  for (const NamedShapes& shapes : std::set{range.min, range.opt, range.max})
    with_context(options_.source, [&] { tune_for(compile(compiler_, shapes)); });
  // A GPU's best tile changes with the size, and the nearest of three winners was up to a fifth slower.
  for (const NamedShapes& shapes :
       device_->backend().is_host() ? std::set<NamedShapes>() : shape_ladder(range)) {
    try {
      tune_for(compile(compiler_, shapes));
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) throw;
    }
  }
  if (!device_->backend().is_host()) tune_buckets(timings);
  plans_.clear();
}

// Padding already costs a bucket some time, so it can least afford tactics that suit another size.
void Engine::tune_buckets(compiler::Timings& timings) {
  if (options_.range->min == options_.range->max) return;
  prepare_tuned_shapes(0);
  std::vector<const ir::Program*> programs;
  programs.reserve(range_plans_.size());
  for (const auto& made : range_plans_) programs.push_back(&made->program);
  compiler::tune_among_winners(programs, device_->primary, timings, options_.choices);
  buckets_.reset();
  range_plans_.clear();
}

}  // namespace octavo::engine
