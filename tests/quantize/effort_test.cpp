#include "quantize/search/effort.h"

#include "support/checks.h"

namespace octavo::test {
namespace {

constexpr int64_t kCheap = 500'000'000, kCostly = 20'000'000'000;

quantization::Effort effort_for(int64_t macs, int64_t side) {
  quantization::Placement placement;
  placement.macs = macs;
  placement.input_values = 3 * side * side;
  return quantization::Effort(placement);
}

}  // namespace

TEST(Effort, OnlyACostlyModelWithLargeSamplesRunsFewerOfThem) {
  EXPECT_GE(effort_for(kCheap, 2000).trial_samples, 64);
  EXPECT_EQ(effort_for(kCheap, 2000).harm_samples, 16);
  EXPECT_GE(effort_for(kCostly, 224).trial_samples, 64);
  EXPECT_EQ(effort_for(kCostly, 224).harm_samples, 4);
  EXPECT_EQ(effort_for(kCostly, 2000).trial_samples, 20);
  EXPECT_EQ(effort_for(kCostly, 2000).harm_samples, 2);
}

TEST(Effort, TheNumberOfRunsDoesNotDependOnTheSizeOfTheSamples) {
  for (const int64_t macs : {kCheap, kCostly / 4, kCostly}) {
    EXPECT_EQ(effort_for(macs, 2000).survey_runs, effort_for(macs, 32).survey_runs);
    EXPECT_EQ(effort_for(macs, 2000).refinement_runs, effort_for(macs, 32).refinement_runs);
  }
}

}  // namespace octavo::test
