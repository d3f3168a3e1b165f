#include "base/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <memory>

#include "base/error.h"
#include "base/team.h"
#include "base/thread_limit.h"

namespace octavo {
namespace {

std::atomic<int> requested_threads{0};

thread_local std::unique_ptr<Team> own_team;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): constinit proves that it cannot.
constinit thread_local std::chrono::steady_clock::time_point openmp_until;

// A forked child would wait for ever for threads that it does not inherit. Once they are ended, each process
// starts its own.
void end_threads() {
  if (Team::is_working()) return;
  own_team.reset();
  omp_pause_resource_all(omp_pause_soft);
}
[[maybe_unused]] const int kForkHandler = pthread_atfork(end_threads, nullptr, nullptr);

// OpenMP counts the cores in the affinity mask, but knows nothing of a container's CPU quota.
int available_threads() {
  int count = omp_get_max_threads();
  int64_t quota = 0, period = 0;
  if (std::ifstream limit("/sys/fs/cgroup/cpu.max"); limit >> quota >> period && period > 0) {
    count = static_cast<int>(std::clamp<int64_t>((quota + period - 1) / period, 1, count));
  }
  return count;
}

}  // namespace

ThreadLimit::ThreadLimit(int threads) : count(threads) {
  if (count < 0 || count > kMostThreads)
    fail_input("the thread count must be 0 to {}, not {}", kMostThreads, count);
}

void set_thread_count(int count) { requested_threads = ThreadLimit(count).count; }

int thread_count() {
  static const int available = available_threads();
  const ThreadLimit* limit = Scoped<ThreadLimit>::current();
  const int requested = limit && limit->count > 0 ? limit->count : requested_threads.load();
  return requested > 0 ? requested : available;
}

void note_openmp_work() {
  // Several times as long as libgomp spins, since a change of threads in the middle of a model would cost
  // that.
  openmp_until = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
}

void detail::run_parallel(int64_t count, int workers, Task task, const void* body) {
  const int threads = thread_count();
  workers = static_cast<int>(std::min<int64_t>(std::min(workers, threads), count));
  if (workers <= 1 || Team::is_working() || omp_in_parallel()) {
    for (int64_t index = 0; index < count; ++index) task(body, index, 0);
    return;
  }
  if (!own_team || own_team->size() != threads) own_team = std::make_unique<Team>(threads);
  const bool on_openmp = std::chrono::steady_clock::now() < openmp_until;
  own_team->lead(count, {task, body, workers}, on_openmp ? Team::Helpers::OpenMp : Team::Helpers::Own);
}

}  // namespace octavo
