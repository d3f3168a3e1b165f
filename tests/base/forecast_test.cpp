#include "base/forecast.h"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

namespace octavo {
namespace {

TEST(Forecast, ScalesThePaceSoFarAndLeavesOutSkippedPhases) {
  const Stopwatch outer;
  Forecast forecast({10, 1000, 20, 30});
  EXPECT_FALSE(forecast.seconds_left(0.5));
  forecast.enter(0);
  EXPECT_FALSE(forecast.seconds_left(0));
  constexpr double kPause = 0.01;
  std::this_thread::sleep_for(std::chrono::duration<double>(kPause));
  forecast.enter(2);
  // 10 and 10 are done, and 10 and 30 are left.
  const double left = forecast.seconds_left(0.5).value_or(0);
  EXPECT_GE(left, 2 * kPause);
  EXPECT_LE(left, 2 * outer.seconds());
  forecast.enter(3);
  EXPECT_EQ(forecast.seconds_left(1), 0);
}

}  // namespace
}  // namespace octavo
