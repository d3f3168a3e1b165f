#include "compiler/compile.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "compiler/cost/estimate.h"
#include "compiler/fuse/fold_padding.h"
#include "compiler/fuse/hoist_encodings.h"
#include "compiler/fuse/lowering.h"
#include "compiler/memory/branches.h"
#include "compiler/memory/memory_plan.h"
#include "compiler/rewrite_for_shapes.h"
#include "compiler/split_tail.h"
#include "compiler/tune/fastest_cover.h"
#include "graph/order.h"
#include "ops/weight_memo.h"
#include "passes/pipeline.h"
#include "passes/transformer/arrange.h"

namespace octavo::compiler {
namespace {

using namespace ir;
using namespace runtime;

bool computes_on_halves(const Program& program, const Layer& layer) {
  const auto is_half = [&](ValueId id) { return program[id].type == DType::Float16; };
  return layer.epilogue() &&
         (std::ranges::any_of(layer.reads(), is_half) || std::ranges::any_of(layer.writes(), is_half));
}

// Nothing if the back end has no tactic, or each is turned down when it is made.
std::optional<Step> step_on(LoadedBackend& device, const Backend& primary, bool is_fallback,
                            const Program& program, size_t position, const TacticChoices& choices) {
  for (std::vector<Tactic> tactics = device.backend->tactics(program, position); !tactics.empty();) {
    const Tactic& tactic = choices.choose(program, position, tactics);
    Step step = outline_step(program, position, tactic.layer_count);
    step.tactic = tactic.name;
    step.is_fallback = is_fallback;
    step.estimated_ms = estimate_ms(program, step, tactic.effort, primary);
    if (!primary.is_present()) return step;
    step.kernel = with_context(fmt::format("layer '{}'", program.layers[position].name),
                               [&] { return tactic.make(device.weights); });
    if (step.kernel) {
      if (std::string name = step.kernel->name(); !name.empty()) step.tactic = std::move(name);
      return step;
    }
    tactics.erase(tactics.begin() + (&tactic - tactics.data()));
  }
  return std::nullopt;
}

Step make_step(const Program& program, size_t position, LoadedBackend& primary, LoadedBackend& fallback,
               const TacticChoices& choices) {
  const auto on = [&](LoadedBackend& device, bool is_fallback) {
    return step_on(device, *primary.backend, is_fallback, program, position, choices);
  };
  // A comparison of devices runs one's program on the other.
  if (primary.backend->stores_halves() || !computes_on_halves(program, program.layers[position])) {
    if (std::optional<Step> step = on(primary, false)) return std::move(*step);
  }
  return on(fallback, true).value();
}

// A view or a Concat has no step of its own, so it is complete when its memory is last written.
void schedule_observations(Plan& plan) {
  std::map<ValueId, size_t> last_writer;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (const ValueId id : plan.steps[i].writes) last_writer[plan.program.owner(id)] = i;
  }
  if (plan.steps.empty()) return;
  for (const ValueId id : plan.program.observed)
    plan.steps[last_writer[plan.program.owner(id)]].observed.push_back(id);
}

Buffer load_constant(const Value& value, WeightCache& cache) {
  const auto load = [&] {
    if (value.is_plain()) return cache.copy_of(value.constant.bytes());
    std::vector<std::byte> bytes(value.byte_size());
    from_plain(value, value.constant, bytes.data());
    return cache.copy_of(bytes);
  };
  const std::array form{value.channel_axis, value.pitch, reinterpret_cast<int64_t>(&cache)};
  return *ops::remembered("loaded", hash_bytes(std::as_bytes(std::span(form))), {&value.constant, 1}, load);
}

}  // namespace

Graph prepare(Graph graph) {
  passes::widen_to_fp32(graph);
  passes::simplify(graph);
  return graph;
}

void specialise_keeping(Graph& graph, const NamedShapes& inputs, const TensorNames& kept) {
  // Rewrites leave the names of outputs alone.
  const size_t real_outputs = graph.outputs.size();
  for (const Node& node : graph.nodes) {
    for (const std::string& tensor : node.outputs) {
      if (!tensor.empty() && kept.contains(tensor)) graph.outputs.push_back({tensor});
    }
  }
  passes::specialise(graph, inputs);
  graph.outputs.resize(real_outputs);
  remove_unused(graph);
}

Graph rewrite_for_shapes(Graph graph, const NamedShapes& inputs, const TensorNames& kept,
                         const passes::PaddingBudget& budget, passes::NearMisses* misses) {
  const TensorNames computed = computed_paddings(graph);
  // Shape arithmetic goes first, or its reads of a tensor would hold a Q or DQ in place.
  specialise_keeping(graph, inputs, kept);
  passes::bound_shapes(graph, budget);
  fold_padding(graph, kept, computed);
  passes::NearMisses missed = passes::arrange_for_fusion(graph, {kept.begin(), kept.end()});
  std::ranges::move(hoist_encodings(graph), std::back_inserter(missed));
  if (misses) *misses = std::move(missed);
  return graph;
}

Compiled split_and_fuse(Graph graph, const ops::TypeMap& types, const TensorNames& kept,
                        const passes::NearMisses& misses) {
  std::optional<Graph> tail = split_tail(graph, types);
  Program program = lower(GraphFacts(graph, types, kept), misses);
  return {std::move(program), std::move(tail), std::move(graph)};
}

passes::PaddingBudget padding_budget_of(const Backend& backend) {
  return backend.is_host() ? passes::PaddingBudget::of_host() : passes::PaddingBudget::of_gpu();
}

Compiled compile(Graph graph, const NamedShapes& inputs, const TensorNames& kept,
                 const passes::PaddingBudget& budget) {
  passes::NearMisses misses;
  graph = rewrite_for_shapes(std::move(graph), inputs, kept, budget, &misses);
  const ops::TypeMap types = ops::infer_types(graph);
  return split_and_fuse(std::move(graph), types, kept, misses);
}

std::shared_ptr<const Plan> make_plan(Compiled compiled, LoadedBackend& primary, LoadedBackend& fallback,
                                      const TacticChoices& choices) {
  auto plan = std::make_shared<Plan>();
  plan->program = std::move(compiled.program);
  plan->tail = std::move(compiled.tail);
  const Program& program = plan->program;
  // A GPU's first tactics are those that need no compiler, and a tuned engine runs others.
  const Backend& backend = *primary.backend;
  const bool is_foreseen = !backend.is_present() && !backend.is_host() && choices.table().empty();
  const TacticChoices foreseen = is_foreseen ? choose_by_estimates(program, backend) : TacticChoices();
  for (size_t position = 0; position < program.layers.size(); position += plan->steps.back().layer_count) {
    plan->steps.push_back(make_step(program, position, primary, fallback, is_foreseen ? foreseen : choices));
  }
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    if (program[id].constant && program.owner(id) == id && primary.backend->is_present())
      plan->constants[id] = load_constant(program[id], primary.weights);
  }
  // The kernels have been compiling side by side. A first run should not wait for them.
  for (const Step& step : plan->steps) {
    if (step.kernel) step.kernel->generated_code();
  }
  schedule_observations(*plan);
  assign_branches(program, plan->steps, primary.backend->rates());
  plan->memory = plan_memory(program, plan->steps);
  return plan;
}

}  // namespace octavo::compiler
