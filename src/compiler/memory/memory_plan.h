#pragma once

#include <span>

#include "runtime/plan.h"

namespace octavo::compiler {

/// Places values so that those alive at the same time never overlap, and others share memory.
/// Inputs and outputs are alive throughout. The steps have their branches, and no sharing adds to what they
/// must wait for.
runtime::MemoryPlan plan_memory(const ir::Program& program, std::span<const runtime::Step> steps);

}  // namespace octavo::compiler
