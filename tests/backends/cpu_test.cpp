#include <algorithm>
#include <array>

#include "backends/cpu/backend.h"
#include "backends/cpu/platform/itinerary.h"
#include "backends/tactic_check.h"
#include "base/error.h"
#include "base/parallel.h"
#include "tensor/rounding.h"

namespace octavo::test {

class EachInstructionSet : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      backend = cpu::open_backend(GetParam());
    } catch (const Error& error) {
      GTEST_SKIP() << GetParam() << " tests were skipped: " << error.what();
    }
  }
  void TearDown() override { set_thread_count(0); }

  std::shared_ptr<const runtime::Backend> backend;
};

namespace {

INSTANTIATE_TEST_SUITE_P(, EachInstructionSet,
                         ::testing::Values("portable", "avx2", "avx_vnni", "avx512_vnni", "amx", "arm_dot",
                                           "arm_i8mm"),
                         [](const auto& test) { return "cpu_" + test.param; });

const EpilogueForm kRawSums{.output = DType::Float32, .activation = {}};

}  // namespace

TEST(CpuBackend, NamesItsInstructionSetAndRefusesAnUnknownOne) {
  EXPECT_TRUE(cpu::open_backend("portable")->description().ends_with(", portable"));
  try {
    cpu::open_backend("sse9");
    FAIL() << "it opened";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::BadInput);
    EXPECT_NE(std::string(error.what()).find("'sse9' is not an instruction set"), std::string::npos);
  }
}

TEST(CpuBackend, ARecordingLearnsWhichWeightsComeNext) {
  struct Reader final : cpu::WeightReader {
    std::span<const int8_t> first_weights(int) const override { return {}; }
  } const first, second;
  using Readers = std::vector<const cpu::WeightReader*>;
  Readers next;
  const auto replay = cpu::with_itinerary([&] { next = {cpu::announce(first), cpu::announce(second)}; });
  replay();
  EXPECT_EQ(next, (Readers{nullptr, nullptr}));
  replay();
  EXPECT_EQ(next, (Readers{&second, nullptr}));
  EXPECT_EQ(cpu::announce(first), nullptr);
}

// Small weights make the longest runs of 16-bit sums. Two rows take each channel to the ends of its span.
TEST_P(EachInstructionSet, InputsThatFollowTheSignsOfTheWeightsAreExact) {
  constexpr int64_t kDepth = 1100, kChannels = 24;
  for (const auto& [type, low, high] : {std::tuple{DType::Int8, 0, 127},
                                        {DType::Int8, -12, 127},
                                        {DType::Int8, -128, 127},
                                        {DType::UInt8, 0, 255}}) {
    for (const double spread : {0.2, 4.0, 26.0, 60.0}) {
      ProgramMaker maker(static_cast<uint64_t>(spread));
      const ValueId x = maker.input(type, {1, kDepth, 1, 2 * kChannels}, 0, low == 0);
      maker.program.values[x].lowest = static_cast<float>(low);
      maker.conv(x, square_conv(kChannels, 1), kRawSums);
      const auto weights =
          std::get<ir::ConvLayer>(maker.program.layers[0].work).weights.tensor.values<int8_t>();
      const auto input = maker.data[x].bytes();
      for (int64_t i = 0; i < std::ssize(weights); ++i) {
        weights[i] = round_to_int8(static_cast<float>(spread * maker.random.normal()));
        std::byte* pair = &input[i % kDepth * 2 * kChannels + 2 * (i / kDepth)];
        pair[0] = static_cast<std::byte>(weights[i] > 0 ? high : low);
        pair[1] = static_cast<std::byte>(weights[i] > 0 ? low : high);
      }
      EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << low << " to " << high << ", spread " << spread;
    }
  }
}

// The sample that decides sees only small weights, so the runs must cope with the largest ones after them.
TEST_P(EachInstructionSet, RunsHoldWhereTheirSampleMisleads) {
  constexpr int64_t kDepth = 700, kSampled = 512;
  for (const bool has_small_weights : {false, true}) {
    ProgramMaker maker(1);
    maker.conv(maker.input(DType::Int8, {1, kDepth, 3, 5}), square_conv(40, 1), kRawSums);
    const auto weights =
        std::get<ir::ConvLayer>(maker.program.layers[0].work).weights.tensor.values<int8_t>();
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      const int64_t most = has_small_weights && i % kDepth < kSampled ? 9 : 127;
      weights[i] = static_cast<int8_t>(maker.random.integer(-most - 1, most));
    }
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
    EXPECT_EQ(backend->tactics(maker.program, 0).front().name,
              GetParam() == "avx2" && !has_small_weights ? "direct int16" : "direct");
  }
}

TEST_P(EachInstructionSet, RandomThreeByThreeConvolutions) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    set_thread_count(static_cast<int>(1 + seed % 3));
    ProgramMaker maker(seed);
    const auto between = [&](int64_t low, int64_t high) { return maker.random.integer(low, high); };
    const Shape shape{between(1, 3), between(33, 70), between(15, 23), between(15, 23)};
    const ValueId x =
        maker.input(seed % 2 ? DType::Int8 : DType::UInt8, shape, seed % 4 < 2 ? 0 : 9, seed % 8 == 1);
    if (seed % 5 == 0) maker.widen(x);
    maker.conv(x,
               {between(24, 140), {3, 1, between(0, 2), between(1, 2)}, {3, 1, between(1, 2), between(0, 2)}},
               maker.random_epilogue());
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

// Neighbouring pixels share a vector, and the last ones of a line leave part of it empty.
TEST_P(EachInstructionSet, ConvolutionsWithFewOutputChannels) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    ProgramMaker maker(seed);
    const auto between = [&](int64_t low, int64_t high) { return maker.random.integer(low, high); };
    const ValueId x =
        maker.input(seed % 2 ? DType::Int8 : DType::UInt8,
                    {between(1, 2), between(15, 40), between(9, 14), between(9, 37)}, seed % 4 < 2 ? 0 : 9);
    const auto axis = [&] {
      return AxisForm{between(3, 9), seed % 5 == 0 ? 2 : 1, between(0, 4), between(0, 4)};
    };
    maker.conv(x, {between(1, 5), axis(), axis()}, maker.random_epilogue());
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

// A band's copy leaves out the lines between the taps.
TEST_P(EachInstructionSet, DilationsAsLargeAsTheImage) {
  for (const int64_t dilation : {5, 12, 36}) {
    for (const DType type : {DType::Int8, DType::Float32}) {
      ProgramMaker maker(dilation);
      const ValueId x = maker.input(type, {2, 24, 31, 33});
      const AxisForm axis{3, 1, dilation, dilation, dilation}, strided{3, 2, dilation, 1, dilation / 2};
      for (const int64_t groups : {1, 24}) {
        maker.conv(x, {24, axis, axis, groups}, maker.random_epilogue());
        maker.conv(x, {24, strided, axis, groups}, maker.random_epilogue());
      }
      ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << dilation;
    }
  }
}

// With these operands, 114 and 227 channels are the most whose sums stay under 2^25.
TEST_P(EachInstructionSet, WinogradIsOfferedAsFarAsItIsExact) {
  const bool has_winograd = GetParam().starts_with("avx");
  for (const auto& [type, element, most] : {std::tuple{DType::UInt8, 0xff, 114}, {DType::Int8, 0x80, 227}}) {
    for (const int64_t channels : {most, most + 1}) {
      ProgramMaker maker(1);
      const ValueId x = maker.input(type, {1, channels, 16, 16});
      std::ranges::fill(maker.data[x].bytes(), static_cast<std::byte>(element));
      ConvForm form = square_conv(16, 3);
      form.every_weight = -128;
      maker.conv(x, form, kRawSums);
      EXPECT_TRUE(every_tactic_agrees(*backend, maker));
      EXPECT_EQ(std::ranges::count(backend->tactics(maker.program, 0), "winograd", &runtime::Tactic::name),
                has_winograd && channels == most ? 1 : 0);
    }
  }
}

// Equal elements make the scores as large as their factors allow, and the weights all round the same way.
TEST_P(EachInstructionSet, AttentionInShortsHoldsAtItsLargestSums) {
  for (const float element : {0.0f, 1e-25f, -0.7f}) {
    for (const int64_t keys : {1, 33, 1100}) {
      ProgramMaker maker(keys);
      maker.attention({.sequences = 1, .heads = 2, .queries = 7, .keys = keys, .head_size = 40}, 0,
                      {.activation = {}});
      for (const ValueId id : maker.program.inputs)
        std::ranges::fill(maker.data[id].values<float>(), element);
      EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << element << ", " << keys << " keys";
      EXPECT_EQ(backend->tactics(maker.program, 0).front().name == "attention int16",
                GetParam().starts_with("avx") || GetParam() == "amx");
    }
  }
}

TEST_P(EachInstructionSet, SharpAttentionStaysWithinAStep) {
  for (const float scale : {0.5f, 40.0f}) {
    ProgramMaker maker(1);
    maker.attention({.sequences = 1, .heads = 2, .queries = 60, .keys = 197, .head_size = 64}, 0,
                    {.activation = {}});
    std::get<ir::AttentionLayer>(maker.program.layers[0].work).scale = scale;
    EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << scale;
  }
}

// The long query sends its own tile to the floats, and the long key sets the unit of all the others.
TEST_P(EachInstructionSet, AttentionWithOneLongTokenStaysWithinAStep) {
  for (const bool is_key : {false, true}) {
    set_thread_count(3);
    ProgramMaker maker(1);
    maker.attention({.sequences = 1, .heads = 1, .queries = 130, .keys = 131, .head_size = 32}, 0,
                    {.activation = {}});
    const auto& layer = std::get<ir::AttentionLayer>(maker.program.layers[0].work);
    const int64_t token = (is_key ? layer.key : layer.query).tokens[70];
    for (float& value : maker.data[layer.inputs[0]].values<float>().subspan(token, 32))
      value *= is_key ? 6 : 90;
    EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << is_key;
  }
}

// Lines longer than the stretch that is zipped at once, and windows on both sides of the most that it holds.
TEST_P(EachInstructionSet, DepthwiseWindowsOfEveryForm) {
  for (const auto& [height, width] : {std::pair{1, 7}, {7, 1}, {5, 2}, {5, 5}, {6, 9}, {9, 9}, {13, 13}}) {
    for (const DType type : {DType::Int8, DType::Float32}) {
      ProgramMaker maker(height);
      const ValueId x = maker.input(type, {2, 70, 3, 45});
      for (const int64_t stride : {1, 2}) {
        maker.conv(x,
                   {70, {height, stride, height / 2, height / 2}, {width, stride, width / 2, width / 2}, 70},
                   maker.random_epilogue());
      }
      ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << height << " by " << width;
    }
  }
}

// Into plain bytes these are taken in the multiplier's registers, and otherwise after it.
TEST_P(EachInstructionSet, CommonCurvesHoldAtEveryScale) {
  using enum ir::ActivationKind;
  for (const auto kind : {HardSwish, Silu, Gelu, GeluTanh}) {
    for (const float scale : {4.0f, 40.0f, 900.0f, 1e12f}) {
      if (kind != HardSwish && scale > 1e6) continue;
      ProgramMaker maker(1);
      const ValueId x = maker.input(DType::Int8, {1, 112, 7, 11});
      const EpilogueForm form{.activation = {kind, 1.0f / 6, 0.5f}, .folded = false};
      for (const int64_t channels : {9, 32, 176}) maker.conv(x, square_conv(channels, 1), form);
      maker.conv(x, {112, {3, 1, 1, 1}, {3, 1, 1, 1}, 112}, form);
      for (ir::Layer& layer : maker.program.layers) {
        auto& output = std::get<ir::ConvLayer>(layer.work).epilogue.outputs[0];
        output.scale = scale;
        maker.program.values[output.value].quantization.zero_point = 0;
      }
      EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << static_cast<int>(kind) << " times " << scale;
    }
  }
}

TEST_P(EachInstructionSet, GatesThatAreNotFiniteAreExact) {
  for (const float special : {0.5f, INFINITY, NAN}) {
    ProgramMaker maker(1);
    const ValueId gate = maker.input(DType::Float32, {3, 88, 1, 1});
    for (const size_t at : {5, 170}) maker.data[gate].values<float>()[at] = special;
    maker.pointwise(maker.input(DType::Int8, {3, 88, 13, 13}), 1,
                    {.activation = {}, .combine = ir::Combine::MultiplyAfterActivation, .operand = gate});
    EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << special;
  }
}

TEST_P(EachInstructionSet, NanStaysInItsGroupOfAFloatConvolution) {
  ProgramMaker maker(1);
  const ValueId x = maker.input(DType::Float32, {1, 12, 5, 5});
  maker.data[x].values<float>()[12] = NAN;
  maker.conv(x, {12, {3, 1, 1, 1}, {3, 1, 1, 1}, 4}, {.activation = {}});
  EXPECT_TRUE(every_tactic_agrees(*backend, maker));
}

TEST_P(EachInstructionSet, AnyNumberOfThreadsGivesTheSameBytes) {
  for (const int threads : {1, 2, 7}) {
    set_thread_count(threads);
    ProgramMaker maker(threads);
    const ValueId image = maker.input(DType::UInt8, {3, 8, 29, 31}, 9);
    maker.conv(image, square_conv(20, 3), maker.random_epilogue());
    maker.conv(image, square_conv(70, 1), maker.random_epilogue());
    maker.conv(image, {.output_channels = 8, .height = {3, 2, 1, 1}, .width = {3, 1, 1, 1}, .groups = 8});
    maker.conv(image,
               {.output_channels = 3, .height = {4, 2, 1, 1}, .width = {3, 2, 1, 0}, .transposed = true});
    maker.conv(maker.input(DType::Int8, {1, 130, 7, 7}, 0, true), square_conv(330, 3));
    EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << threads << " threads";
  }
}

TEST_P(EachInstructionSet, EpiloguesHoldFarOutsideTheUsualRange) {
  using enum ir::ActivationKind;
  for (const auto kind : {Identity, Sigmoid, Tanh, Silu, Gelu, GeluTanh, Mish}) {
    ProgramMaker maker(1);
    const ValueId x = maker.input(DType::Float32, {1, 40, 1, 30});
    for (float& value : maker.data[x].values<float>())
      value *= std::exp2(static_cast<float>(maker.random.integer(-12, 36)));
    maker.pointwise(x, 1, {.output = DType::Float32, .activation = {kind}, .second_output = DType::UInt8});
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
  }
}

TEST_P(EachInstructionSet, ResultsBeyondTheIntegersSaturate) {
  for (const bool by_bias : {false, true}) {
    ProgramMaker maker(1);
    maker.conv(maker.input(DType::Int8, {1, 40, 3, 5}), square_conv(70, 1));
    auto& epilogue = std::get<ir::ConvLayer>(maker.program.layers[0].work).epilogue;
    (by_bias ? epilogue.bias : epilogue.multiplier)[66] = 1e12f;
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
  }
}

}  // namespace octavo::test
