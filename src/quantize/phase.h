#pragma once

#include <string_view>

namespace octavo::quantization {

/// In the order in which a job goes through them.
enum class Phase { Calibrating, Trying, Surveying, Refining, Spending, Mixing, Checking, Blaming, Count };

/// Tells the job's forecast what comes next. `text` says so in a pipe, which has no progress bars and would
/// show nothing for minutes.
void begin_phase(Phase phase, std::string_view text = "");

}  // namespace octavo::quantization
