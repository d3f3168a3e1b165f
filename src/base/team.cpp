#include "base/team.h"

#include <omp.h>
#include <sched.h>

#include <utility>

#include "base/scoped.h"

namespace octavo {
namespace {

struct Working {};

// Under OMP_PROC_BIND the first thread is bound to one place, which its helpers would inherit.
void take_own_place(int worker) {
  const int places = omp_get_num_places();
  if (places == 0) return;
  std::vector<int> cores(omp_get_place_num_procs(worker % places));
  omp_get_place_proc_ids(worker % places, cores.data());
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace

Team::~Team() {
  is_dismissed_ = true;
  for_helpers_.ring();
}

bool Team::is_working() { return Scoped<Working>::current() != nullptr; }

void Team::lead(int64_t count, Loop loop, Helpers helpers) {
  loop_ = loop;
  for (int i = 0; i < loop.workers; ++i) {
    shares_[i].next.store(share_start(count, loop.workers, i), std::memory_order_relaxed);
    shares_[i].end = share_start(count, loop.workers, i + 1);
  }
  if (helpers == Helpers::OpenMp) {
    // Always all of them: libgomp ends and restarts threads when their number changes.
#pragma omp parallel num_threads(size())
    work(omp_get_thread_num());
  } else {
    work_with_helpers();
  }
  if (!has_failed_) return;
  has_failed_ = false;
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Team::work_with_helpers() {
  while (std::ssize(helpers_) + 1 < size())
    helpers_.emplace_back(&Team::help, this, static_cast<int>(helpers_.size()) + 1);
  ++turn_;
  for_helpers_.ring();
  work(0);
  ++turn_;
  for (const Share& share : shares_) for_leader_.wait_until([&] { return !share.has_joined; });
}

void Team::help(int worker) {
  take_own_place(worker);
  for (int64_t seen = 0;;) {
    for_helpers_.wait_until([&] { return turn_ != seen || is_dismissed_; });
    if (is_dismissed_) return;
    seen = turn_;
    if (seen % 2 == 0) continue;
    // Either the leader sees this, or this thread sees that the loop has closed.
    shares_[worker].has_joined = true;
    if (turn_ == seen) work(worker);
    shares_[worker].has_joined = false;
    for_leader_.ring();
  }
}

void Team::work(int worker) try {
  const Loop loop = loop_;
  if (worker >= loop.workers) return;
  const Scoped working(Working{});
  for (int i = 0; i < loop.workers; ++i) {
    Share& share = shares_[(worker + i) % loop.workers];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) loop.task(loop.body, index, worker);
    }
  }
} catch (...) {
  if (!has_failed_.exchange(true)) failure_ = std::current_exception();
  for (int i = 0; i < loop_.workers; ++i) shares_[i].next = shares_[i].end;
}

}  // namespace octavo
