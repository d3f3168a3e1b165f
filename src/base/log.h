#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "octavo/settings.h"

namespace octavo {

Verbosity verbosity();

/// Writes one line to standard error, over any progress bar.
void log_line(std::string_view prefix, std::string_view text);

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line("warning: ", fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_notice(fmt::format_string<Args...> format, Args&&... args) {
  if (verbosity() >= Verbosity::Normal) log_line("note: ", fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_verbose(fmt::format_string<Args...> format, Args&&... args) {
  if (verbosity() >= Verbosity::Verbose) log_line("", fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace octavo
