#pragma once

#include <span>

#include "runtime/plan.h"

namespace octavo::compiler {

/// Deals short steps that do not depend on each other to branches that may run side by side, and fills in
/// what each step waits for. Running the steps in their own order always satisfies that. Each step's
/// estimate becomes what it adds to the time of the whole.
void assign_branches(const ir::Program& program, std::span<runtime::Step> steps, const runtime::Rates& rates);

}  // namespace octavo::compiler
