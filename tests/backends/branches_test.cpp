// Steps of different branches may run in any order, which takes no GPU to try.

#include "compiler/memory/branches.h"

#include <algorithm>
#include <set>
#include <utility>

#include "backends/case_builder.h"
#include "backends/random_graph.h"
#include "backends/reference/backend.h"
#include "backends/under_test.h"
#include "compiler/memory/memory_plan.h"
#include "runtime/executor.h"

namespace octavo::test {
namespace {

constexpr runtime::Rates kSideBySide{.branches = runtime::kMostBranches, .filling_ms = INFINITY};

std::shared_ptr<const runtime::Plan> branched_plan(const Graph& graph, const runtime::Rates& rates) {
  const auto plan = std::const_pointer_cast<runtime::Plan>(plan_on(reference::open_backend(), graph));
  for (runtime::Step& step : plan->steps) step.branch = 0, step.after = {}, step.ended = {};
  compiler::assign_branches(plan->program, plan->steps, rates);
  plan->memory = compiler::plan_memory(plan->program, plan->steps);
  return plan;
}

size_t branch_count(const runtime::Plan& plan) {
  std::set<int> branches;
  for (const runtime::Step& step : plan.steps) branches.insert(step.branch);
  return branches.size();
}

// Runs the steps in a random order in which each comes after those that it waits for.
NamedTensors run_shuffled(const std::shared_ptr<const runtime::Plan>& plan, const NamedTensors& inputs,
                          Random& random) {
  runtime::Executor executor(reference::open_backend());
  executor.select(plan);
  for (const ir::ValueId id : plan->program.inputs) executor.write(id, inputs.at(plan->program[id].name));
  std::set<size_t> done;
  while (done.size() < plan->steps.size()) {
    const auto index = static_cast<size_t>(random.integer(0, std::ssize(plan->steps) - 1));
    const runtime::Step& step = plan->steps[index];
    if (std::ranges::all_of(step.after, [&](size_t other) { return done.contains(other); }) &&
        done.insert(index).second)
      executor.enqueue(step);
  }
  NamedTensors outputs;
  for (const ir::ValueId id : plan->program.outputs) outputs[plan->program[id].name] = executor.read(id);
  return outputs;
}

// Blocks of `width` towers of convolutions, each block joined by a Concat, with one more tower as an output.
GraphCase towers(int64_t blocks, int64_t width, uint64_t seed) {
  CaseBuilder g;
  Random random(seed);
  const auto tower = [&](std::string x, int64_t inputs) {
    for (int64_t depth = random.integer(1, 3); depth > 0; --depth, inputs = 8)
      x = g.op("Tanh", {g.op("Conv", {x, g.constant(random_tensor(random, {8, inputs, 1, 1}))})});
    return x;
  };
  std::vector<std::string> outputs{g.floats({1, 8 * width, 5, 5})};
  for (int64_t block = 0; block < blocks; ++block) {
    std::vector<std::string> parts(width);
    for (std::string& part : parts) part = tower(outputs[0], 8 * width);
    outputs[0] = g.op("Concat", parts, {{"axis", int64_t{1}}});
    outputs.push_back(tower(parts[0], 8));
  }
  return g.finish_case(outputs);
}

}  // namespace

TEST(Branches, EveryOrderThatTheyAllowGivesTheSameResults) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const GraphCase given = seed % 3 ? random_graph(seed) : towers(3, random.integer(2, 10), seed);
    const NamedTensors expected = run_on(reference::open_backend(), given);
    runtime::Rates rates = kSideBySide;
    if (seed % 2) rates.handover_ms = 0.001, rates.filling_ms = random.uniform(0.002, 0.004);
    const auto plan = branched_plan(given.graph, rates);
    for (int round = 0; round < 3; ++round) {
      for (const auto& [name, actual] : run_shuffled(plan, given.inputs, random))
        ASSERT_TRUE(identical(actual, expected.at(name))) << "seed " << seed;
    }
  }
}

TEST(Branches, ThePartsOfAConcatRunSideBySideUnlessTheyFillTheDevice) {
  const GraphCase given = towers(1, 4, 1);
  EXPECT_GE(branch_count(*branched_plan(given.graph, kSideBySide)), 4);
  EXPECT_EQ(branch_count(*branched_plan(given.graph, {.branches = runtime::kMostBranches})), 1);
}

TEST(Branches, AShortcutAddsLittleTimeWhereverItStandsInTheOrder) {
  // Step 0 feeds a chain of four and a shortcut, which the last step joins.
  constexpr size_t kSteps = 7;
  for (size_t shortcut = 1; shortcut < kSteps - 1; ++shortcut) {
    ir::Program program;
    std::vector<runtime::Step> steps(kSteps);
    ir::ValueId chain = 0;
    for (size_t i = 0; i < kSteps; ++i) {
      const auto own = static_cast<ir::ValueId>(i);
      program.values.push_back(ir::plain_value(std::to_string(i), DType::Float32, {8}));
      steps[i].estimated_ms = 1.5;
      steps[i].writes = {own};
      if (i > 0) steps[i].reads = {i == shortcut ? 0 : std::exchange(chain, own)};
    }
    steps.back().reads.push_back(static_cast<ir::ValueId>(shortcut));
    compiler::assign_branches(program, steps,
                              {.launch_ms = 1.5, .branches = 8, .handover_ms = 1, .filling_ms = 15});
    double total = 0;
    for (size_t i = 0; i < kSteps; ++i) {
      EXPECT_EQ(steps[i].branch != 0, i == shortcut) << "step " << i << ", the shortcut being " << shortcut;
      total += steps[i].estimated_ms;
    }
    EXPECT_LT(total, 7 * 1.5) << shortcut;
  }
}

TEST(Branches, MemoryIsStillShared) {
  const auto bytes = [](int64_t blocks) {
    GraphCase given = towers(blocks, 4, 1);
    given.graph.outputs.resize(1);
    return branched_plan(given.graph, kSideBySide)->memory.bytes;
  };
  EXPECT_LT(bytes(40), 2 * bytes(4));
}

TEST_P(EachBackend, TowersGiveThePlainResult) {
  for (uint64_t seed = 0; seed < 4; ++seed) EXPECT_TRUE(matches_plain(backend, towers(3, 5, seed), 1e-3));
}

}  // namespace octavo::test
