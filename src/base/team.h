#pragma once

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "base/doorbell.h"
#include "base/parallel.h"

namespace octavo {

/// One thread's helpers. The leader posts a loop, and they join those that they are in time for. It waits
/// only for helpers that have joined, so one that the system is not running holds nobody up.
class Team {
 public:
  struct Loop {
    detail::Task task;
    const void* body;
    int workers;
  };
  /// OpenMP's threads all take part in each loop, however late they are.
  enum class Helpers { Own, OpenMp };

  /// The size counts the leader.
  explicit Team(int size) : shares_(size) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return static_cast<int>(shares_.size()); }

  /// As parallel_for, with no more workers than the size or the count.
  void lead(int64_t count, Loop loop, Helpers helpers);

  /// Whether this thread is in the body of a loop.
  static bool is_working();

 private:
  // A cache line each, so that a worker's own share costs it no traffic.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    std::atomic<bool> has_joined = false;
  };

  void work_with_helpers();
  void help(int worker);
  void work(int worker);

  std::vector<Share> shares_;
  Loop loop_{};
  /// Counts each opening and closing of a loop, so it is odd while one is open.
  std::atomic<int64_t> turn_ = 0;
  std::atomic<bool> is_dismissed_ = false, has_failed_ = false;
  std::exception_ptr failure_;
  alignas(64) Doorbell for_helpers_, for_leader_;
  std::vector<std::jthread> helpers_;
};

}  // namespace octavo
