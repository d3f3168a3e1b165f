#include "engine/engine.h"

#include <set>

#include "base/error.h"
#include "base/pages.h"
#include "base/scoped.h"
#include "engine/half_record.h"
#include "engine/shapes.h"

namespace octavo::engine {
namespace {

constexpr size_t kMostRecentPlans = 64;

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
      compiler_(graph_, options_.kept,
                device_->backend().stores_halves() ? std::optional(halves_) : std::nullopt,
                options_.range && options_.range->min != options_.range->max,
                compiler::padding_budget_of(device_->backend())),
      plans_(kMostRecentPlans) {}

compiler::Compiled Engine::compile(const NamedShapes& shapes) {
  const Scoped lasting(LastingTensors{});
  compiler::Compiled compiled = compiler_.compile(shapes);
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
  auto plan = compiler::make_plan(compile(complete), device_->primary, device_->fallback, options_.choices);
  memo_.age();
  return plan;
}

std::shared_ptr<const runtime::Plan> Engine::plan(const NamedShapes& shapes, PlanCache::Keep keep) {
  return plans_.find_or_make(
      shapes, keep, [&] { return with_context(options_.source, [&] { return make_plan(shapes); }); });
}

void Engine::prepare_tuned_shapes() {
  const auto& range = options_.range;
  if (!range) return;
  size_t most = 0;
  for (const NamedShapes& shapes : {range->min, range->opt, range->max})
    most = std::max(most, plan(shapes, PlanCache::Keep::Always)->memory.bytes);
  // A shape just under the largest may take other tactics, or leave wider gaps between its values.
  context_bytes_ = range->min == range->max ? most : most + most / 8;
}

void Engine::tune(compiler::Timings& timings) {
  const ShapeRange& range = options_.range.value();
  for (const NamedShapes& shapes : std::set{range.min, range.opt, range.max}) {
    with_context(options_.source, [&] {
      compiler::tune(compile(shapes).program, device_->primary, timings, options_.choices);
    });
  }
  plans_.clear();
}

}  // namespace octavo::engine
