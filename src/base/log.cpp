#include "base/log.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "base/text.h"

namespace octavo {
namespace {

std::atomic<Verbosity> current_verbosity{Verbosity::Normal};

}  // namespace

void set_verbosity(Verbosity level) { current_verbosity = level; }

Verbosity verbosity() { return current_verbosity; }

void log_line(std::string_view prefix, std::string_view text) {
  const char* erase_progress = isatty(STDERR_FILENO) ? "\r\033[K" : "";
  std::fputs(fmt::format("{}{}{}\n", erase_progress, prefix, printable(text)).c_str(), stderr);
}

}  // namespace octavo
