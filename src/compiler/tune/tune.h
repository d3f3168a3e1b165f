#pragma once

#include <map>
#include <string>

#include "compiler/compile.h"

namespace octavo::compiler {

/// Milliseconds by tactic and layer signature, for one device. Infinite for a tactic that gave a wrong
/// result.
using Timings = std::map<std::string, double>;

/// Measures each tactic that `timings` lacks, and records the quickest way through the whole program,
/// weighing kernels that fuse several layers against the sum of those layers. A tactic may win only after it
/// has given the results of the back end's first choice for each layer alone.
void tune(const ir::Program& program, LoadedBackend& primary, Timings& timings, TacticChoices& choices);

/// The same for each program, but only among the tactics that have won at nearby sizes. It does nothing if
/// the programs have too many different layers to measure in seconds.
void tune_among_winners(std::span<const ir::Program* const> programs, LoadedBackend& primary,
                        Timings& timings, TacticChoices& choices);

}  // namespace octavo::compiler
