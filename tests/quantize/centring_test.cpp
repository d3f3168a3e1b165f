#include "quantize/recovery/centring.h"

#include "base/random.h"
#include "support/checks.h"

namespace octavo::test {
namespace {

constexpr int64_t kRows = 4000;
constexpr float kStep = 0.1f, kFactor = 2;

// The phase of one channel in which a share of the values lie `at` steps from zero, and the others anywhere.
float phase_of(double share, double at, bool padded, uint64_t seed) {
  Random random(seed);
  std::vector<float> values(kRows);
  for (float& value : values) {
    const double steps = random.uniform() < share ? at : random.uniform(-20, 200);
    value = static_cast<float>(steps) * kStep / kFactor;
  }
  calibrate::TensorSample sample(1, 1);
  sample.add({.data = values.data(), .rows_per_sample = kRows, .columns = 1, .pitch = 1});
  return quantization::grid_phases(sample, {&kFactor, 1}, kStep, padded)[0];
}

}  // namespace

TEST(Centring, ALevelOfTheGridLiesWhereTheValuesCrowd) {
  for (const double phase : {-3.0 / 7, -2.0 / 7, 1.0 / 7, 3.0 / 7}) {
    EXPECT_NEAR(phase_of(0.7, phase - 3, false, 1), phase, 1e-6);
    EXPECT_NEAR(phase_of(0.9, phase + 7, false, 2), phase, 1e-6);
  }
}

TEST(Centring, ZeroStaysOnTheGridUnlessAnotherPhaseIsClearlyBetter) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(phase_of(0, 0, false, seed), 0);
    EXPECT_EQ(phase_of(0.5, 0, false, seed), 0);
  }
}

TEST(Centring, APaddedBorderWeighsAgainstASmallCrowd) {
  EXPECT_GE(std::abs(phase_of(0.08, 0.5, false, 3)), 0.4);
  EXPECT_LE(std::abs(phase_of(0.08, 0.5, true, 3)), 0.3);
}

}  // namespace octavo::test
