#include <algorithm>
#include <array>

#include "backends/tactic_check.h"
#include "backends/under_test.h"

namespace octavo::test {
namespace {

using ir::Combine;

// Adds a convolution with every attribute random, on an input that is just large enough or a little larger.
void add_random_conv(ProgramMaker& maker, DType type, int64_t groups, int64_t most_channels,
                     bool transposed) {
  Random& random = maker.random;
  const auto axis = [&] {
    AxisForm form{.kernel = random.integer(1, 5),
                  .stride = random.integer(1, 3),
                  .dilation = std::max<int64_t>(random.integer(-1, 3), 1)};
    form.pad_begin = random.integer(0, form.kernel - 1);
    form.pad_end = random.integer(0, form.kernel - 1);
    return form;
  };
  const auto size = [&](const AxisForm& form) {
    return (form.kernel - 1) * form.dilation + random.integer(1, transposed ? 4 : 11);
  };
  const ConvForm form{groups * random.integer(1, most_channels), axis(), axis(), groups, transposed};
  const Shape shape{random.integer(1, 3), groups * random.integer(1, most_channels), size(form.height),
                    size(form.width)};
  const auto zero_point =
      static_cast<int32_t>(type != DType::Float32 && random.integer(0, 1) ? random.integer(1, 127) : 0);
  const ValueId input = maker.input(type, shape, zero_point, random.integer(0, 1));
  if (random.integer(0, 4) == 0) maker.widen(input);
  maker.conv(input, form, maker.random_epilogue());
}

DType byte_type(uint64_t seed) { return seed % 2 ? DType::Int8 : DType::UInt8; }

}  // namespace

TEST_P(EachBackend, ResidualBlocksAtBatch1_3And8) {
  for (const int64_t batch : {1, 3, 8}) {
    ProgramMaker maker(batch);
    const ValueId x = maker.input(DType::Int8, {batch, 64, 10, 9}, 0, true);
    const ValueId narrow = maker.conv(maker.conv(x, square_conv(64, 1)), square_conv(64, 3, 2));
    const ValueId skip = maker.conv(x, square_conv(256, 1, 2), {.activation = {}});
    const ValueId first = maker.conv(narrow, square_conv(256, 1), {.combine = Combine::Add, .operand = skip});
    const ValueId middle = maker.conv(maker.conv(first, square_conv(64, 1)), square_conv(64, 3));
    maker.conv(middle, square_conv(256, 1), {.combine = Combine::Add, .operand = first});
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
  }
}

TEST_P(EachBackend, ImageStemsAtBatch1_3And8) {
  for (const int64_t batch : {1, 3, 8}) {
    ProgramMaker maker(batch);
    const ValueId image = maker.input(ir::plain_value("image", DType::Float32, {batch, 3, 30, 33 + batch}));
    const ValueId stem = maker.conv(maker.pointwise(image, 1, {.activation = {}}), square_conv(64, 7, 2));
    maker.pool(stem, ir::PoolLayer::Kind::Max, {3, 2, 1, 1}, {3, 2, 1, 1}, {});
    maker.make_last_a_copy();
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
  }
}

TEST_P(EachBackend, MatrixProductsOfAwkwardSizes) {
  for (const auto& [rows, depth, columns] :
       {std::array<int64_t, 3>{1, 2048, 1000}, {3, 5, 1}, {8, 130, 67}, {197, 192, 200}}) {
    ProgramMaker maker(rows);
    const ValueId x = maker.input(DType::Int8, {1, depth, 1, rows});
    maker.conv(x, square_conv(columns, 1), {.output = DType::Float32, .activation = {}});
    maker.conv(x, square_conv(columns, 1), maker.random_epilogue());
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
  }
}

// Deep and tall enough for several laps of a ring of stages, in an odd number of tiles.
TEST_P(EachBackend, DeepProductsOfManyTiles) {
  ProgramMaker maker(1);
  const ValueId x = maker.input(DType::Int8, {1, 656, 1, 530});
  maker.conv(x, square_conv(136, 1));
  maker.conv(x, square_conv(136, 1), {.output = DType::Float32, .activation = {}});
  maker.conv(x, square_conv(456, 1), maker.random_epilogue());
  maker.conv(maker.input(DType::Int8, {3, 48, 17, 17}), square_conv(250, 3), {.combine = Combine::Add});
  maker.conv(maker.input(DType::UInt8, {2, 64, 17, 17}), square_conv(136, 3), maker.random_epilogue());
  EXPECT_TRUE(every_tactic_agrees(*backend, maker));
}

// The taps of a row of such a window read one run of pixels, which goes on over the ends of lines and images.
TEST_P(EachBackend, WindowsThreeWideThatKeepTheWidth) {
  for (const auto& [width, dilation] : {std::pair<int64_t, int64_t>{19, 1}, {2, 3}, {1, 1}, {37, 2}}) {
    ProgramMaker maker(width);
    const ValueId x =
        maker.input(byte_type(width), {3, 64 * dilation, 400 / width / dilation, width}, width == 2 ? 5 : 0);
    const AxisForm across{3, 1, dilation, dilation, dilation}, down{2 + width % 2, dilation % 3 + 1, 1, 1};
    maker.conv(x, {width == 19 ? 250 : 100, down, across},
               {.combine = width % 2 ? Combine::Add : Combine::None});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << width << " wide";
  }
}

TEST_P(EachBackend, WorstCaseOperandsDoNotSaturate) {
  for (const auto& [type, element] :
       {std::pair{DType::Int8, 0x80}, {DType::Int8, 0x7f}, {DType::UInt8, 0xff}}) {
    for (const int weight : {-128, 127}) {
      ProgramMaker maker(1);
      const ValueId x = maker.input(type, {1, 192, 5, 5}, 0, element == 0x7f);
      std::ranges::fill(maker.data[x].bytes(), static_cast<std::byte>(element));
      ConvForm form = square_conv(24, 3);
      form.every_weight = static_cast<int8_t>(weight);
      maker.conv(x, form, {.output = DType::Float32, .activation = {}});
      EXPECT_TRUE(every_tactic_agrees(*backend, maker));
    }
  }
}

TEST_P(EachBackend, RandomInt8Convolutions) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    ProgramMaker maker(seed);
    add_random_conv(maker, byte_type(seed), 1, seed % 3 ? 90 : 6, false);
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, RandomGroupedAndDepthwiseConvolutions) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    ProgramMaker maker(seed);
    const bool depthwise = seed % 4 < 2;
    add_random_conv(maker, byte_type(seed), maker.random.integer(2, depthwise ? 70 : 5), depthwise ? 1 : 20,
                    false);
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, DepthwiseConvolutionsOfTheUsualWindows) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    ProgramMaker maker(seed);
    const int64_t channels = seed % 4 ? 20 : 6, window = std::array{3, 5, 7}[seed % 3];
    const ValueId x =
        maker.input(byte_type(seed), {2, channels, 9, seed % 4 < 2 ? 19 : 31}, seed % 5 ? 0 : 7);
    ConvForm form = square_conv(channels, window, seed < 6 ? 1 : 2);
    form.groups = channels;
    maker.conv(x, form);
    maker.conv(x, form,
               {.output = DType::UInt8,
                .activation = {ir::ActivationKind::PRelu},
                .folded = false,
                .per_channel_output = seed % 2 == 1});
    maker.conv(
        x, form,
        {.output = seed % 2 && backend->stores_halves() ? DType::Float16 : DType::Float32, .activation = {}});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

// A centred ReLU leaves such outputs. Kernels drop a clamp that only saturates, and flip a sign for the zero
// point.
TEST_P(EachBackend, ZeroPointsOfHalfTheRange) {
  ProgramMaker maker(1);
  const ValueId x = maker.input(DType::Int8, {1, 32, 9, 11});
  for (const auto& [type, zero_point, low, high] : {std::tuple{DType::UInt8, 128, -128.f, 127.f},
                                                    {DType::UInt8, 128, -20.f, 127.f},
                                                    {DType::Int8, -128, 0.f, INFINITY},
                                                    {DType::Int8, -128, 0.f, 40.f}}) {
    maker.conv(
        x, square_conv(16, 1),
        {.output = type, .activation = {ir::ActivationKind::Clamp, low, high}, .zero_point = zero_point});
  }
  EXPECT_TRUE(every_tactic_agrees(*backend, maker));
}

// Large enough for several tiles of a patch kernel, with some that overhang.
TEST_P(EachBackend, NarrowConvolutionsOfManyTiles) {
  // Inputs, outputs, groups, window and stride.
  constexpr std::array<std::array<int64_t, 5>, 12> kLayers{{{32, 32, 1, 3, 1},
                                                            {160, 24, 1, 3, 1},
                                                            {64, 100, 1, 3, 2},
                                                            {16, 7, 1, 5, 1},
                                                            {40, 16, 1, 3, 1},
                                                            {72, 1, 1, 1, 1},
                                                            {16, 96, 1, 1, 1},
                                                            {200, 30, 1, 1, 1},
                                                            {72, 72, 72, 5, 2},
                                                            {40, 40, 40, 7, 1},
                                                            {48, 48, 6, 3, 1},
                                                            {128, 128, 2, 3, 1}}};
  for (uint64_t seed = 0; seed < kLayers.size(); ++seed) {
    const auto [inputs, outputs, groups, window, stride] = kLayers[seed];
    ProgramMaker maker(seed);
    const ValueId x = maker.input(byte_type(seed), {3, inputs, 37, 29}, seed % 3 ? 0 : 9);
    if (seed % 4 == 0) maker.widen(x);
    ConvForm form = square_conv(outputs, window, stride);
    form.groups = groups;
    maker.conv(x, form, maker.random_epilogue());
    EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, ImageStemsWithNoPool) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    ProgramMaker maker(seed);
    const ValueId image =
        maker.input(ir::plain_value("image", DType::Float32, {2, seed % 3 ? 3 : 1, 45, seed % 2 ? 70 : 76}));
    const ValueId bytes =
        maker.pointwise(image, 1, {.output = byte_type(seed), .activation = {}, .folded = seed < 3});
    maker.conv(bytes,
               square_conv(std::array{32, 16, 96}[seed % 3], std::array{3, 7, 4}[seed / 2], 1 + seed % 4),
               seed % 2 ? maker.random_epilogue() : EpilogueForm{.activation = {ir::ActivationKind::Silu}});
    EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

// A zero point gives the edges biases of their own, and the picture is large enough for tiles with no edge.
TEST_P(EachBackend, ImageStemsWithBorderClasses) {
  for (const int64_t stride : {1, 2}) {
    ProgramMaker maker(stride);
    const ValueId image =
        maker.input(ir::plain_value("image", DType::Float32, {1, 3, 52 * stride, 100 * stride}));
    const ValueId bytes = maker.pointwise(image, 1, {.activation = {}, .folded = false, .zero_point = 23});
    maker.conv(bytes, square_conv(16 * stride, 3, stride), {.folded = false, .per_channel_output = true});
    ASSERT_FALSE(maker.program.layers.back().epilogue()->row_class.empty());
    EXPECT_TRUE(every_tactic_agrees(*backend, maker)) << "stride " << stride;
  }
}

TEST_P(EachBackend, RandomTransposedConvolutions) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    ProgramMaker maker(seed);
    add_random_conv(maker, byte_type(seed), seed % 5 ? 1 : 3, 24, true);
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, RandomFloatConvolutions) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    ProgramMaker maker(seed);
    add_random_conv(maker, DType::Float32, seed % 4 ? 1 : 3, 24, seed % 3 == 0);
    maker.conv(maker.input(DType::Float32, {1, 37, 1, 5}), square_conv(11, 1), maker.random_epilogue());
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

}  // namespace octavo::test
