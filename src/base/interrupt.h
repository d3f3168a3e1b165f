#pragma once

#include <functional>

#include "base/scoped.h"

namespace octavo {

/// Ends a long job by throwing. It is called often, and so should be quick.
struct InterruptCheck {
  std::function<void()> check;
};

/// Marks a point where a job may be abandoned.
inline void allow_interrupt() {
  if (const InterruptCheck* interrupt = Scoped<InterruptCheck>::current()) interrupt->check();
}

}  // namespace octavo
