#pragma once

#include "compiler/compile.h"
#include "support/checks.h"

namespace octavo::test {

struct GraphCase {
  Graph graph;
  NamedTensors inputs;
};

std::shared_ptr<const runtime::Plan> plan_on(const std::shared_ptr<const runtime::Backend>& backend,
                                             const Graph& graph, const compiler::TacticChoices& choices = {});
NamedTensors run_on(const std::shared_ptr<const runtime::Backend>& backend, const GraphCase& given);

/// Passes if no step of the plan is on the reference kernel.
::testing::AssertionResult stays_on_device(const runtime::Plan& plan);

/// Passes if the compiled graph stays on the device, and gives what the plain kernels do node by node:
/// integers exactly, and floats to `tolerance` of the largest. Regions are also tried by their second tactic.
::testing::AssertionResult matches_plain(const std::shared_ptr<const runtime::Backend>& backend,
                                         const GraphCase& given, double tolerance = 2e-5);

}  // namespace octavo::test
