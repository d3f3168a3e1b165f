#pragma once

#include <unistd.h>

#include "base/log.h"

namespace octavo::quantization {

/// Says what the job does next. A terminal has progress bars for that, and a pipe would show nothing for
/// minutes.
inline void announce_phase(std::string_view text) {
  if (verbosity() >= Verbosity::Normal && !isatty(STDERR_FILENO)) log_line("", text);
}

}  // namespace octavo::quantization
