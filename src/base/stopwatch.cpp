#include "base/stopwatch.h"

#include <chrono>

namespace octavo {
namespace {

int64_t now_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Stopwatch::Stopwatch() : start_nanoseconds_(now_nanoseconds()) {}

double Stopwatch::seconds() const {
  return static_cast<double>(now_nanoseconds() - start_nanoseconds_) * 1e-9;
}

}  // namespace octavo
