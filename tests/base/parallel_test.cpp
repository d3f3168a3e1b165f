#include "base/parallel.h"

#include <latch>
#include <thread>

#include "base/error.h"
#include "base/random.h"
#include "base/thread_limit.h"
#include "support/checks.h"

namespace octavo::test {

TEST(ParallelFor, VisitsEachIndexOnce) {
  std::vector<int> visits(1000);
  parallel_for(1000, [&](int64_t index) { ++visits[index]; });
  EXPECT_EQ(visits, std::vector<int>(1000, 1));
}

TEST(ParallelFor, CarriesAnErrorToTheCaller) {
  const auto body = [](int64_t index) {
    if (index == 70) fail_input("bad index {}", index);
  };
  EXPECT_TRUE(refuses([&] { parallel_for(100, body); }, {"bad index 70"}));
}

// The pauses are shorter and longer than a spin, so helpers and leaders are met both awake and asleep.
TEST(ParallelFor, ThreadsLeadTeamsOfTheirOwnThroughSleepsAndErrors) {
  std::vector<std::jthread> leaders(3);
  for (size_t seed = 0; seed < leaders.size(); ++seed) {
    leaders[seed] = std::jthread([seed] {
      Random random(seed);
      for (int loop = 0; loop < 400; ++loop) {
        const Scoped limit(ThreadLimit(2 + loop / 100));
        const auto workers = static_cast<int>(random.integer(2, 6));
        const int64_t slow = random.integer(0, 60);
        const std::chrono::microseconds pause(random.integer(0, 600));
        std::vector<int> visits(random.integer(2, 40));
        const auto visit = [&](int64_t index, int worker) {
          if (index == slow) std::this_thread::sleep_for(pause);
          parallel_for(2, [&](int64_t, int inner) { visits[index] += inner == 0 && worker < workers; });
        };
        parallel_for(std::ssize(visits), visit, workers);
        ASSERT_EQ(visits, std::vector(visits.size(), 2));
        if (loop % 7 == 0) std::this_thread::sleep_for(pause);
        if (loop % 11 != 0) continue;
        EXPECT_TRUE(refuses([] { parallel_for(9, [](int64_t) { fail_input("all"); }); }, {"all"}));
      }
    });
  }
}

TEST(ParallelFor, SleepingThreadsAllWakeForALoop) {
  const Scoped limit(ThreadLimit(5));
  std::atomic<int> finished = 0;
  for (int loop = 0; loop < 20; ++loop) {
    std::latch all(5);
    parallel_for(5, [&](int64_t) { all.arrive_and_wait(), ++finished; });
    std::this_thread::sleep_for(std::chrono::milliseconds(loop % 3));
  }
  EXPECT_EQ(finished, 100);
}

TEST(ParallelFor, VisitsEachIndexOnceAfterALibrarysWork) {
  std::jthread([] {
    const Scoped limit(ThreadLimit(3));
    std::vector<int> visits(100);
    for (int loop = 0; loop < 10; ++loop) {
      note_openmp_work();
      parallel_for(100, [&](int64_t index, int worker) { visits[index] += worker < 2; }, 2);
    }
    EXPECT_EQ(visits, std::vector(100, 10));
  }).join();
}

}  // namespace octavo::test
