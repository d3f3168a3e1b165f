#include "calibrate/range_method.h"
#include "calibrate/statistics_file.h"
#include "calibrate/tensor_sample.h"
#include "calibrate/tensorrt_cache.h"
#include "support/checks.h"

namespace octavo::test {
namespace {

using namespace calibrate;

// Each sample has a size of its own, so that histograms must grow as they arrive.
Statistics statistics_of(const std::vector<uint64_t>& seeds) {
  Statistics statistics{.samples = seeds.size()};
  TensorStatistics& tensor = statistics.tensors.try_emplace("t", 5, Detail::ChannelHistograms).first->second;
  for (const uint64_t seed : seeds) {
    Random random(seed);
    const Tensor sample = random_tensor(random, {30, 5}, DType::Float32,
                                        std::exp2f(static_cast<float>(random.integer(-20, 20))));
    tensor.add({sample.values<float>().data(), 1, 30, 5, 5});
  }
  return statistics;
}

}  // namespace

TEST(Statistics, MergeExactlyInAnyOrder) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    std::vector<uint64_t> samples{seed, seed + 100, seed + 200, seed + 300, seed + 400};
    const std::string whole = serialize_statistics(statistics_of(samples));
    Random(seed).shuffle(samples);
    Statistics merged = statistics_of({samples[0], samples[1]});
    merged.merge(parse_statistics(
        as_bytes(serialize_statistics(statistics_of({samples[2], samples[3], samples[4]})))));
    ASSERT_EQ(serialize_statistics(merged), whole) << "seed " << seed;
  }
}

TEST(TensorSample, KnowsEachEndWithoutTheSampleThatSetIt) {
  // Three samples of two rows and one channel. Both of the largest values are the second sample's.
  const std::vector<float> values{1, -4, 9, 8, 2, -1};
  TensorSample sample(1, 3);
  sample.add({values.data(), 3, 2, 1, 1});
  EXPECT_EQ(std::pair(sample.high(0).first, sample.high(0).second), std::pair(9.0f, 2.0f));
  EXPECT_EQ(std::pair(sample.low(0).first, sample.low(0).second), std::pair(-4.0f, -1.0f));
}

TEST(TensorSample, DrawsTheSameFewRowsHoweverManyArriveAndHoweverTheyAreBatched) {
  constexpr int64_t kSamples = 600, kRows = 2, kChannels = 512;
  Random random(1);
  const Tensor all = random_tensor(random, {kSamples, kRows, kChannels}, DType::Float32, 1);
  const float* data = all.values<float>().data();
  TensorSample whole(kChannels, kSamples), parts(kChannels, kSamples);
  whole.add({data, kSamples, kRows, kChannels, kChannels});
  for (int64_t first = 0; first < kSamples; first += 3)
    parts.add({data + first * kRows * kChannels, 3, kRows, kChannels, kChannels});
  EXPECT_EQ(whole.values().size(), 256 * kChannels);
  EXPECT_TRUE(std::ranges::equal(whole.values(), parts.values()));
}

TEST(Statistics, ATruncatedFileIsRefusedAtAnyLength) {
  const std::string whole = serialize_statistics(statistics_of({1}));
  for (size_t length = 0; length < whole.size(); length += length / 4 + 1) {
    EXPECT_TRUE(refuses([&] { parse_statistics(as_bytes(whole).first(length)); }, {"statistics"})) << length;
  }
}

TEST(Statistics, RefuseValuesThatAreNotFinite) {
  for (const float bad : {NAN, INFINITY}) {
    const std::vector<float> values{1, bad, 2};
    EXPECT_TRUE(
        refuses([&] { TensorStatistics(1, Detail::Histogram).add({values.data(), 1, 1, 3, 3}); }, {"NaN"}));
  }
}

TEST(RangeMethod, ZerosStillGetAValidScale) {
  const std::vector<float> zeros(8);
  TensorStatistics tensor(2, Detail::ChannelHistograms);
  tensor.add({zeros.data(), 1, 4, 2, 2});
  for (const char* method : {"max", "mse", "entropy", "percentile"}) {
    for (const Symmetry symmetry : {Symmetry::Symmetric, Symmetry::Asymmetric}) {
      EXPECT_TRUE(
          std::isnormal(choose_grid(distribution_of(tensor), RangeMethod::parse(method), symmetry, 1).scale))
          << method;
    }
  }
}

TEST(RangeMethod, SparesOnRequestTheValuesThatFewerThanOneASampleReach) {
  // A hundred thousand values within 1, and ten near 8.
  Distribution distribution{.min = 0, .max = 8, .bin_width = 1.0 / 64, .counts = std::vector<double>(1024)};
  std::fill_n(distribution.counts.begin() + 512, 64, 1600);
  distribution.counts.back() = 10;
  const auto threshold = [&](const RangeMethod& method, uint64_t samples) {
    return 127 * choose_grid(distribution, method, Symmetry::Symmetric, samples).scale;
  };
  RangeMethod method = RangeMethod::parse("percentile:99.9");
  EXPECT_FLOAT_EQ(threshold(method, 100), 1);
  method.spares_rare_values = true;
  EXPECT_FLOAT_EQ(threshold(method, 10), 1);
  EXPECT_EQ(threshold(method, 11), threshold(RangeMethod::parse("mse"), 11));
  EXPECT_GT(threshold(method, 11), 7);
}

TEST(RangeMethod, AnAsymmetricGridSpansTheValuesAndHoldsZero) {
  const Grid grid = grid_for({.min = -1, .max = 4.1f}, 4.1, Symmetry::Asymmetric);
  EXPECT_FLOAT_EQ(grid.scale, 0.02f);
  EXPECT_EQ(grid.zero_point, 50 - 128);
}

TEST(TensorRtCache, NamesMayHoldSpacesAndColons) {
  const CacheScales scales{{"(Unnamed Layer* 3) [Shuffle]_output", 0.5f}, {"a: b:0", 1.25f}};
  const std::string text = serialize_tensorrt_cache(scales, "8601", CacheReader::Entropy);
  EXPECT_EQ(
      text,
      "TRT-8601-EntropyCalibration2\n(Unnamed Layer* 3) [Shuffle]_output: 3f000000\na: b:0: 3fa00000\n");
  EXPECT_EQ(parse_tensorrt_cache(text), scales);
  EXPECT_TRUE(
      refuses([&] { parse_tensorrt_cache(text.substr(0, text.size() - 3)); }, {"line 3", "truncated"}));
}

}  // namespace octavo::test
