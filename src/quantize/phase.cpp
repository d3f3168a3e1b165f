#include "quantize/phase.h"

#include <unistd.h>

#include "base/forecast.h"
#include "base/log.h"
#include "base/scoped.h"

namespace octavo::quantization {

void begin_phase(Phase phase, std::string_view text) {
  if (Forecast* const* forecast = Scoped<Forecast*>::current())
    (*forecast)->enter(static_cast<size_t>(phase));
  if (!text.empty() && verbosity() >= Verbosity::Normal && !isatty(STDERR_FILENO)) log_line("", text);
}

}  // namespace octavo::quantization
