#pragma once

namespace octavo {

/// How much Octavo says on standard error.
enum class Verbosity {
  Quiet,    ///< Warnings only.
  Normal,   ///< Also notices, and progress bars on a terminal.
  Verbose,  ///< Also each step taken.
};

void set_verbosity(Verbosity level);

/// Limits the CPU threads of the whole process's Octavo work. 0 means every core that it may use.
void set_thread_count(int count);

}  // namespace octavo
