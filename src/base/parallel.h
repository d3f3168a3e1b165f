#pragma once

#include <cstdint>
#include <type_traits>

#include "octavo/settings.h"

namespace octavo {

/// The threads that CPU work may use: the user's limit, or else what affinity and the container allow.
int thread_count();

/// Makes libraries that run on OpenMP, such as oneDNN, obey thread_count() when called from this thread.
void apply_thread_count();

namespace detail {
void run_parallel(int64_t count, void (*task)(const void* body, int64_t index, int thread), const void* body);
}

/// Calls body(index) or body(index, thread) for each index in [0, count), handing indices out as threads fall
/// free. `thread` is below thread_count(). Allocates nothing; the first exception is rethrown to the caller.
template <class Body>
void parallel_for(int64_t count, const Body& body) {
  const auto task = [](const void* erased, int64_t index, [[maybe_unused]] int thread) {
    if constexpr (std::is_invocable_v<Body, int64_t, int>) {
      (*static_cast<const Body*>(erased))(index, thread);
    } else {
      (*static_cast<const Body*>(erased))(index);
    }
  };
  detail::run_parallel(count, task, &body);
}

}  // namespace octavo
