#pragma once

#include <cstdint>

namespace octavo {

/// Wall time since construction, on a monotonic clock.
class Stopwatch {
 public:
  Stopwatch();
  double seconds() const;
  double milliseconds() const { return seconds() * 1e3; }

 private:
  int64_t start_nanoseconds_;
};

}  // namespace octavo
