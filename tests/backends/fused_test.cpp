// Layers, and runs of them, for which a back end may have kernels of their own.

#include <array>

#include "backends/tactic_check.h"
#include "backends/under_test.h"

namespace octavo::test {
namespace {

// Two bottlenecks, the first with a convolution on its skip path, and the reduction that follows them.
void add_bottlenecks(ProgramMaker& maker, const Shape& shape, DType type, int64_t dilation, int64_t reduced) {
  const int64_t width = shape[1], wide = 192;
  const ValueId x = maker.input(type, {shape[0], 64, shape[2], shape[3]}, 0, true);
  const AxisForm axis{3, 1, dilation, dilation, dilation};
  ValueId middle = maker.conv(maker.input(DType::Int8, shape), {width, axis, axis}, {.output = type});
  ValueId skip = maker.conv(x, square_conv(wide, 1), {.activation = {}});
  skip = maker.conv(middle, square_conv(wide, 1),
                    {.output = type, .combine = ir::Combine::Add, .operand = skip});
  middle = maker.conv(maker.conv(skip, square_conv(width, 1), {.output = type}), square_conv(width, 3),
                      {.output = type});
  skip = maker.conv(middle, square_conv(wide, 1),
                    {.output = type, .combine = ir::Combine::Add, .operand = skip, .extra_pitch = 16});
  maker.conv(skip, square_conv(reduced, 1), {.activation = {}});
  // A result inside a fused run that a later layer reads must still be written.
  if (dilation > 1) maker.pointwise(middle, 1, {});
}

}  // namespace

TEST_P(EachBackend, BottlenecksOfEachWidth) {
  for (const int64_t width : {64, 128, 256}) {
    ProgramMaker maker(width);
    add_bottlenecks(maker, {384 / width, width, 11, 9}, DType::Int8, 1, std::min<int64_t>(2 * width, 256));
    add_bottlenecks(maker, {2, width, 2, 5}, DType::UInt8, 2, width);
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
  }
}

// Centring leaves results that use the whole signed range, and a fused kernel must not take them for a
// ReLU's.
TEST_P(EachBackend, BottlenecksWithEveryMixOfSigns) {
  const std::array<EpilogueForm, 3> kinds{{{}, {.activation = {}}, {.output = DType::UInt8}}};
  for (uint64_t mix = 0; mix < 9; ++mix) {
    ProgramMaker maker(mix);
    EpilogueForm inner = kinds[mix % 3], sum = kinds[mix / 3];
    sum.combine = ir::Combine::Add;
    const int64_t width = mix % 2 ? 64 : 128;
    const ValueId x = maker.input(DType::Int8, {2, 64, 9, 7}, 0, mix % 4 == 0);
    ValueId narrow = maker.conv(maker.conv(x, square_conv(64, 1)), square_conv(64, 3), inner);
    sum.operand = maker.conv(x, square_conv(128, 1), {.activation = {}});
    sum.operand = maker.conv(narrow, square_conv(128, 1), sum);
    narrow = maker.conv(maker.conv(sum.operand, square_conv(width, 1)), square_conv(width, 3), inner);
    maker.conv(maker.conv(narrow, square_conv(128, 1), sum), square_conv(width, 1));
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "mix " << mix;
  }
}

TEST_P(EachBackend, ProductsWithTheEpiloguesOfTransformers) {
  using ir::ActivationKind;
  ProgramMaker maker(1);
  const ValueId x = maker.input(DType::Int8, {1, 160, 1, 700});
  const ConvForm form = square_conv(200, 1);
  maker.conv(x, form, {.activation = {ActivationKind::Gelu}, .folded = false});
  maker.conv(x, form,
             {.output = DType::UInt8,
              .activation = {ActivationKind::Silu},
              .folded = false,
              .per_channel_output = true});
  maker.conv(x, form,
             {.output = DType::UInt8,
              .activation = {ActivationKind::PRelu},
              .folded = false,
              .per_channel_output = true});
  maker.conv(x, form,
             {.output = DType::Float32,
              .activation = {},
              .combine = ir::Combine::Add,
              .operand_type = DType::Float32});
  maker.conv(x, form,
             {.output = DType::Float32, .combine = ir::Combine::Add, .folded = false, .extra_pitch = 16});
  maker.conv(x, form, {.output = DType::Float32, .second_output = DType::UInt8});
  maker.conv(x, form,
             {.combine = ir::Combine::Add,
              .operand_type = DType::Float32,
              .folded = false,
              .second_output = DType::Float32});
  EXPECT_TRUE(every_tactic_agrees(*backend, maker));
}

TEST_P(EachBackend, ProductsThatFollowEachOther) {
  constexpr auto kSizes = std::to_array<std::array<int64_t, 4>>({{333, 96, 384, 96},
                                                                 {70, 20, 100, 7},
                                                                 {260, 128, 200, 130},
                                                                 {129, 64, 64, 64},
                                                                 {17, 190, 330, 40},
                                                                 {200, 8, 24, 3}});
  for (const auto& [rows, inputs, hidden, outputs] : kSizes) {
    ProgramMaker maker(rows);
    const ValueId x =
        maker.input(rows % 2 ? DType::Int8 : DType::UInt8, {1, inputs, 1, rows}, rows % 3 ? 0 : 9);
    EpilogueForm form = maker.random_epilogue();
    form.output = rows % 4 ? DType::Int8 : DType::UInt8;
    form.second_output.reset();
    // A step's difference in the tensor between them would be more than one in the result.
    if (!form.activation.is_exact()) form.activation = {};
    const ValueId between = maker.conv(x, square_conv(hidden, 1), form);
    maker.conv(between, square_conv(outputs, 1), maker.random_epilogue());
    if (hidden % 100 == 0) maker.pointwise(between, 1, {});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << rows << " rows";
  }
}

TEST_P(EachBackend, ProductsWhoseOperandIsAProduct) {
  for (const DType type : {DType::Int8, DType::UInt8, DType::Float32}) {
    ProgramMaker maker(static_cast<uint64_t>(type));
    const int64_t rows = maker.random.integer(40, 300), hidden = type == DType::Int8 ? 256 : 88;
    const ValueId x = maker.input(DType::Int8, {1, 40, 1, rows}),
                  skipped = maker.input(DType::UInt8, {1, type == DType::UInt8 ? 70 : 24, 1, rows}, 5);
    const ValueId operand = maker.conv(skipped, square_conv(hidden, 1),
                                       {.output = type, .activation = {}, .folded = type == DType::Int8});
    const ValueId between =
        maker.conv(x, square_conv(hidden, 1), {.combine = ir::Combine::Add, .operand = operand});
    maker.conv(between, square_conv(50, 1));
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << name_of(type);
  }
}

TEST_P(EachBackend, GatedPairsOfProducts) {
  using ir::ActivationKind;
  constexpr std::array kActivations{ActivationKind::Identity, ActivationKind::Silu, ActivationKind::Gelu};
  for (uint64_t seed = 0; seed < 4; ++seed) {
    ProgramMaker maker(seed);
    const DType real = seed % 2 && backend->stores_halves() ? DType::Float16 : DType::Float32;
    const ValueId x =
        maker.input(seed == 2 ? DType::UInt8 : DType::Int8, {1, seed % 2 ? 656 : 90, 1, 333}, seed == 2);
    const ConvForm form = square_conv(std::array{128, 200, 75, 330}[seed], 1);
    const ValueId first = maker.conv(x, form, {.output = real, .activation = {kActivations[seed % 3]}});
    maker.conv(x, form,
               {.output = seed < 2 ? DType::Int8 : real,
                .activation = {seed % 3 ? ActivationKind::Identity : ActivationKind::Silu},
                .combine = ir::Combine::MultiplyAfterActivation,
                .operand = first,
                .folded = false});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, SqueezeAndExciteOfEverySize) {
  constexpr std::array<int64_t, 8> kWidths{3, 32, 72, 100, 530, 1152, 2050, 24},
      kSides{9, 61, 1, 14, 7, 3, 2, 30};
  for (uint64_t seed = 0; seed < kWidths.size(); ++seed) {
    ProgramMaker maker(seed);
    const DType half = backend->stores_halves() ? DType::Float16 : DType::Float32;
    const DType type = std::array{DType::Int8, DType::UInt8, half, DType::Float32}[seed % 4];
    const Shape shape{maker.random.integer(1, 3), kWidths[seed], kSides[seed], kSides[seed] + 1};
    const ValueId x = maker.input(type, shape, type == DType::UInt8 ? 77 : 0);
    if (seed % 3 == 1) maker.widen(x);
    ValueId vector = maker.pool(x, ir::PoolLayer::Kind::Average, {shape[2]}, {shape[3]},
                                {.output = seed % 3 ? DType::Int8 : DType::UInt8,
                                 .activation = {},
                                 .folded = seed % 2 == 0,
                                 .per_channel_output = seed % 3 == 0});
    if (seed % 5 != 2)
      vector = maker.conv(vector, square_conv(maker.random.integer(1, 70), 1), {.folded = seed < 4});
    vector = maker.conv(vector, square_conv(shape[1], 1),
                        {.output = std::array{half, DType::Float32, DType::Int8}[seed % 3],
                         .activation = {ir::ActivationKind::HardSigmoid, 1.0f / 6, 0.5f},
                         .folded = false});
    EpilogueForm gate = maker.random_epilogue();
    gate.combine = seed == 4 ? ir::Combine::Add : ir::Combine::MultiplyAfterActivation;
    gate.operand = vector;
    maker.pointwise(seed == 5 ? maker.input(DType::Float32, shape) : x, 1, gate);
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, PooledStemsAtEveryKindOfEdge) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    ProgramMaker maker(seed);
    Random& random = maker.random;
    const Shape shape{1, 3, random.integer(9, 44),
                      seed % 4 ? random.integer(9, 40) : random.integer(250, 270)};
    const ValueId stored =
        maker.pointwise(maker.input(ir::plain_value("image", DType::Float32, shape)), 1, {.activation = {}});
    const ValueId stem = maker.conv(stored, square_conv(seed % 2 ? 72 : 24, seed % 3 ? 7 : 3, 2),
                                    seed % 2 ? EpilogueForm{} : EpilogueForm{.activation = {}});
    const AxisForm axis{3, 2, seed < 5, random.integer(0, 2)};
    maker.pool(stem, ir::PoolLayer::Kind::Max, axis, axis, {});
    maker.make_last_a_copy();
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, StemsOfOtherShapes) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    ProgramMaker maker(seed);
    Random& random = maker.random;
    const Shape shape{random.integer(1, 2), random.integer(1, 4), random.integer(9, 40),
                      random.integer(9, 70)};
    const ValueId image = maker.input(seed % 3 ? ir::plain_value("image", DType::Float32, shape)
                                               : ir::channel_value("image", DType::Float32, shape, 1));
    const ValueId stored = maker.pointwise(image, 1,
                                           {.output = seed % 4 ? DType::Int8 : DType::UInt8,
                                            .activation = {},
                                            .folded = seed % 4 != 0,
                                            .per_channel_output = seed % 2 == 0});
    EpilogueForm form{.output = seed % 5 ? DType::Int8 : DType::UInt8};
    if (seed % 3 == 1) form.activation = {};
    const ValueId stem = maker.conv(
        stored, square_conv(8 * random.integer(1, 10), 2 * random.integer(1, 3) + 1, seed % 6 ? 2 : 1), form);
    const AxisForm axis = seed % 4 == 2 ? AxisForm{2, 2} : AxisForm{3, 2, seed % 4 != 3, 1};
    maker.pool(stem, ir::PoolLayer::Kind::Max, axis, axis, {.output = form.output});
    maker.make_last_a_copy();
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

}  // namespace octavo::test
