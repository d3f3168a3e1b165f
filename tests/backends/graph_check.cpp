#include "backends/graph_check.h"

#include "backends/reference/backend.h"
#include "compiler/split_tail.h"
#include "graph/print.h"
#include "ops/evaluate.h"
#include "runtime/executor.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::test {
namespace {

NamedTensors run_plan(const std::shared_ptr<const runtime::Backend>& backend,
                      const std::shared_ptr<const runtime::Plan>& plan, const NamedTensors& inputs) {
  runtime::Executor executor(backend);
  executor.select(plan);
  for (const ir::ValueId id : plan->program.inputs) executor.write(id, inputs.at(plan->program[id].name));
  // Twice, so that a plan that overwrites its input shows, and a GPU replays its recording.
  executor.enqueue();
  executor.enqueue();
  NamedTensors outputs;
  for (const ir::ValueId id : plan->program.outputs) outputs[plan->program[id].name] = executor.read(id);
  if (plan->tail) outputs.merge(ops::evaluate(*plan->tail, outputs));
  return outputs;
}

::testing::AssertionResult is_near(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape())
    return ::testing::AssertionFailure() << "has the wrong type or shape";
  if (!is_float(expected.type()))
    return identical(actual, expected) ? ::testing::AssertionSuccess() : close(actual, expected, -1, 0);
  const std::vector<float> got = to_floats(actual), wanted = to_floats(expected);
  double largest = 1;
  for (const float value : wanted)
    largest = std::isfinite(value) ? std::max<double>(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool is_same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (!is_same && !(std::abs(got[i] - wanted[i]) <= tolerance * largest))
      return ::testing::AssertionFailure() << "has " << got[i] << " for " << wanted[i] << " at " << i;
  }
  return ::testing::AssertionSuccess();
}

// Those of the regions that have a choice.
compiler::TacticChoices second_tactics(const runtime::Backend& backend, const ir::Program& program) {
  compiler::TacticChoices seconds;
  for (size_t position = 0; position < program.layers.size(); ++position) {
    if (!program.layers[position].as<ir::RegionLayer>()) continue;
    if (const auto tactics = backend.tactics(program, position); tactics.size() > 1)
      seconds.record(program, position, tactics[1].name);
  }
  return seconds;
}

}  // namespace

std::shared_ptr<const runtime::Plan> plan_on(const std::shared_ptr<const runtime::Backend>& backend,
                                             const Graph& graph, const compiler::TacticChoices& choices) {
  compiler::LoadedBackend primary(backend), fallback(reference::open_backend());
  return make_plan(compiler::compile(compiler::prepare(graph), {}), primary, fallback, choices);
}

NamedTensors run_on(const std::shared_ptr<const runtime::Backend>& backend, const GraphCase& given) {
  return run_plan(backend, plan_on(backend, given.graph), given.inputs);
}

::testing::AssertionResult stays_on_device(const runtime::Plan& plan) {
  for (const runtime::Step& step : plan.steps) {
    if (step.is_fallback)
      return ::testing::AssertionFailure() << plan.program.layers[step.first_layer].name << " has no kernel";
  }
  return plan.tail && !compiler::only_trims(*plan.tail) ? ::testing::AssertionFailure() << "it has a tail"
                                                        : ::testing::AssertionSuccess();
}

::testing::AssertionResult matches_plain(const std::shared_ptr<const runtime::Backend>& backend,
                                         const GraphCase& given, double tolerance) {
  const auto plan = plan_on(backend, given.graph);
  if (auto stays = stays_on_device(*plan); !stays) return stays << " in\n" << to_text(given.graph);
  const NamedTensors wanted = ops::evaluate(given.graph, given.inputs);
  std::vector plans{plan};
  if (const auto seconds = second_tactics(*backend, plan->program); !seconds.table().empty())
    plans.push_back(plan_on(backend, given.graph, seconds));
  for (const auto& tried : plans) {
    const NamedTensors actual = run_plan(backend, tried, given.inputs);
    for (const auto& [name, expected] : wanted) {
      if (auto near = is_near(actual.at(name), expected, tolerance); !near)
        return near << "\n  in " << name << " of\n" << to_text(given.graph);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace octavo::test
