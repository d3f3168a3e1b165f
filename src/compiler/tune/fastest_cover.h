#pragma once

#include <functional>

#include "compiler/tune/tactic_choices.h"

namespace octavo::compiler {

using TacticTime = std::function<double(size_t position, const runtime::Tactic&)>;

/// Records the tactics that run all the layers soonest, where one tactic may take several layers. `offered`
/// is by position, and a position with none is left as it is.
void choose_fastest(const ir::Program& program, std::span<const std::vector<runtime::Tactic>> offered,
                    const TacticTime& time_of, const runtime::Rates& rates, TacticChoices& choices);

/// What tuning is likely to choose, for a device that is not there to be measured.
TacticChoices choose_by_estimates(const ir::Program& program, const runtime::Backend& backend);

}  // namespace octavo::compiler
