#pragma once

#include <cstdint>
#include <type_traits>

#include "octavo/settings.h"

namespace octavo {

inline constexpr int kMostThreads = 1024;

/// The threads that CPU work may use: the user's limit, or else what affinity and the container allow.
int thread_count();

/// Follows a call of a library that gathers OpenMP's threads. They then spin for some milliseconds, on the
/// cores that other threads would need, so this thread's next loops run on them.
void note_openmp_work();

/// Where a worker's own run of indices starts, in parallel_for.
inline int64_t share_start(int64_t count, int workers, int worker) {
  return workers < count ? count * worker / workers : worker;
}

namespace detail {
using Task = void (*)(const void* body, int64_t index, int worker);
void run_parallel(int64_t count, int workers, Task task, const void* body);
}  // namespace detail

/// Calls body(index) or body(index, worker) for each index in [0, count). `worker` is below `workers` and
/// thread_count(). Each worker starts on a run of neighbouring indices, the same share in every loop, so it
/// mostly reads what it wrote itself and still has in its cache. Those who finish early help the others.
/// A loop inside one of several workers runs on that thread alone. The first exception is rethrown.
template <class Body>
void parallel_for(int64_t count, const Body& body, int workers = kMostThreads) {
  const auto task = [](const void* erased, int64_t index, [[maybe_unused]] int worker) {
    if constexpr (std::is_invocable_v<Body, int64_t, int>) {
      (*static_cast<const Body*>(erased))(index, worker);
    } else {
      (*static_cast<const Body*>(erased))(index);
    }
  };
  detail::run_parallel(count, workers, task, &body);
}

}  // namespace octavo
