#include "base/parallel.h"

#include "base/error.h"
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

}  // namespace octavo::test
