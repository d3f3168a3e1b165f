#include "quantize/recovery/compensated_rounding.h"

#include <algorithm>

#include "support/checks.h"

namespace octavo::test {
namespace {

// Neither count fills whole vectors, and the inputs are correlated.
class CompensatedRounding : public ::testing::Test {
 protected:
  static constexpr int64_t kInputs = 45, kOutputs = 37, kRows = 70;

  CompensatedRounding() {
    const std::span<float> values = inputs_.values<float>();
    for (size_t i = 1; i < values.size(); ++i) values[i] += 0.9f * values[i - 1];
    moments_.add({values.data(), 1, kRows, kInputs, kInputs}, geometry());
  }

  static ir::ConvGeometry geometry() {
    ir::ConvGeometry geometry;
    geometry.input_channels = kInputs;
    geometry.output_channels = kOutputs;
    geometry.width.input = geometry.width.output = kRows;
    return geometry;
  }

  float input(int64_t row, int64_t channel) const { return inputs_.values<float>()[row * kInputs + channel]; }

  Random random_{1};
  Tensor inputs_ = random_tensor(random_, {kRows, kInputs});
  calibrate::PatchMoments moments_{geometry(), kRows};
};

TEST_F(CompensatedRounding, ReadsMomentsThatAreTheSumsOfProductsInTheLowerTriangle) {
  for (int64_t i = 0; i < kInputs; ++i) {
    for (int64_t j = 0; j < kInputs; ++j) {
      double sum = 0;
      for (int64_t row = 0; j <= i && row < kRows; ++row) sum += double{input(row, i)} * input(row, j);
      ASSERT_NEAR(moments_.blocks()[0].products[i * kInputs + j], sum, 1e-3) << i << ", " << j;
    }
  }
}

TEST_F(CompensatedRounding, GivesEachChannelAmongOthersWhatItGivesItAloneAndBeatsPlainRounding) {
  const quantization::CompensatedRounder rounder(moments_.blocks()[0], 1, std::vector(kInputs, 1.0f));
  const Tensor weights = random_tensor(random_, {kOutputs, kInputs});
  std::vector<float> scales(kOutputs);
  for (int64_t k = 0; k < kOutputs; ++k) scales[k] = 0.05f + 0.001f * static_cast<float>(k);
  Tensor together = weights.clone(), alone = weights.clone();
  rounder.round(together.values<float>().data(), kInputs, scales);
  for (int64_t k = 0; k < kOutputs; ++k)
    rounder.round(&alone.values<float>()[k * kInputs], kInputs, {&scales[k], 1});
  EXPECT_TRUE(std::ranges::equal(together.bytes(), alone.bytes()));

  double compensated = 0, plain = 0;
  for (int64_t k = 0; k < kOutputs; ++k) {
    for (int64_t row = 0; row < kRows; ++row) {
      double miss = 0, plain_miss = 0;
      for (int64_t c = 0; c < kInputs; ++c) {
        const float weight = weights.values<float>()[k * kInputs + c];
        miss += input(row, c) * (weight - together.values<float>()[k * kInputs + c]);
        plain_miss += input(row, c) * (weight - std::rint(weight / scales[k]) * scales[k]);
      }
      compensated += miss * miss;
      plain += plain_miss * plain_miss;
    }
  }
  EXPECT_LT(compensated, plain / 2);
}

}  // namespace
}  // namespace octavo::test
