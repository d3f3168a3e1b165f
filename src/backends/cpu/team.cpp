#include "backends/cpu/team.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/parallel.h"

namespace octavo::cpu {
namespace {

// A cache line each, so that a worker's own share costs it no traffic.
struct alignas(64) Share {
  int64_t next;
  int64_t end;
};

}  // namespace

int worker_count() { return std::min(thread_count(), kMostWorkers); }

void detail::share_out(int64_t count, int workers, void (*task)(const void*, int64_t, int),
                       const void* body) {
  workers = static_cast<int>(std::min<int64_t>(count, std::min(workers, worker_count())));
  if (workers <= 1 || omp_in_parallel()) {
    for (int64_t index = 0; index < count; ++index) task(body, index, 0);
    return;
  }
  std::array<Share, kMostWorkers> shares;
  for (int i = 0; i < workers; ++i) shares[i] = {count * i / workers, count * (i + 1) / workers};

  // Always the whole team: libgomp ends and restarts threads when the team's size changes.
#pragma omp parallel num_threads(thread_count())
  if (const int worker = omp_get_thread_num(); worker < workers) {
    for (int i = 0; i < workers; ++i) {
      Share& share = shares[(worker + i) % workers];
      const std::atomic_ref next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end) {
        const int64_t index = next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) task(body, index, worker);
      }
    }
  }
}

}  // namespace octavo::cpu
