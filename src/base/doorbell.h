#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace octavo {

/// Lets threads wait for a condition on atomics: they spin briefly, and then sleep until it rings. A thread
/// that sleeps gives its core to other work, and the system then favours it when it wakes. One that yields
/// would wait a whole time slice for its next turn.
class Doorbell {
 public:
  /// The condition must read with sequential consistency.
  template <class Condition>
  void wait_until(const Condition& condition) {
    while (!spin_until(condition)) {
      const uint32_t rings = rings_;
      has_sleepers_ = true;
      if (!condition()) sleep_after(rings);
    }
  }

  /// Follows each change of a condition. It costs one load unless a thread sleeps.
  void ring() {
    if (has_sleepers_ && has_sleepers_.exchange(false)) wake_all();
  }

 private:
  // It outlasts most gaps between layers, and is a small part of a time slice.
  static constexpr std::chrono::microseconds kSpinTime{200};

  template <class Condition>
  static bool spin_until(const Condition& condition) {
    if (condition()) return true;
    const auto end = std::chrono::steady_clock::now() + kSpinTime;
    while (!condition()) {
      if (std::chrono::steady_clock::now() > end) return false;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    return true;
  }

  /// Returns at once if it has rung since it had rung that often.
  void sleep_after(uint32_t rings);
  void wake_all();

  std::atomic<uint32_t> rings_ = 0;
  std::atomic<bool> has_sleepers_ = false;
};

}  // namespace octavo
