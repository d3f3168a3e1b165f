// Layers that read or write FP16, on the back ends that store it.

#include <array>

#include "backends/tactic_check.h"
#include "backends/under_test.h"

namespace octavo::test {

TEST_P(EachBackend, Int8ProductsIntoHalves) {
  if (!backend->stores_halves()) GTEST_SKIP() << "this back end stores no FP16";
  for (const int64_t channels : {200, 36, 7}) {
    ProgramMaker maker(channels);
    const ValueId x = maker.input(DType::Int8, {1, 160, 1, 450});
    const ConvForm form = square_conv(channels, 1);
    maker.conv(x, form, {.output = DType::Float16, .activation = {}});
    for (const DType output : {DType::Float16, DType::Float32, DType::Int8})
      maker.conv(x, form, {.output = output, .combine = ir::Combine::Add, .operand_type = DType::Float16});
    maker.conv(x, form,
               {.output = DType::Float16,
                .combine = ir::Combine::Add,
                .operand_type = DType::Float16,
                .second_output = DType::Int8});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << channels << " channels";
  }
}

TEST_P(EachBackend, FloatLayersOnHalves) {
  if (!backend->stores_halves()) GTEST_SKIP() << "this back end stores no FP16";
  using Pool = ir::PoolLayer::Kind;
  for (const int64_t channels : {32, 6}) {
    ProgramMaker maker(channels);
    const ValueId x = maker.input(DType::Float16, {2, channels, 9, 9});
    const EpilogueForm half{.output = DType::Float16, .activation = {}};
    ConvForm depthwise = square_conv(channels, 3), transposed = square_conv(8, 3, 2);
    depthwise.groups = channels;
    transposed.transposed = true;
    for (const ConvForm& form : {square_conv(24, 1), square_conv(24, 3, 2), depthwise, transposed})
      maker.conv(x, form, half);
    maker.pool(x, Pool::Max, {3, 2, 1, 1}, {3, 2, 1, 1}, half);
    maker.pool(x, Pool::Average, {9}, {9}, {});
    maker.resample(x, 5, 14, 2, half);
    maker.norm(x, true, half);
    maker.norm(x, true, {.activation = {}});
    maker.pointwise(x, 1, {});
    maker.pointwise(x, 3, {.output = DType::Float32});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << channels << " channels";
  }
}

TEST_P(EachBackend, ConvolutionsOfHalvesOfEveryAlignment) {
  if (!backend->stores_halves()) GTEST_SKIP() << "this back end stores no FP16";
  // Inputs, outputs, window and side. The last two have many tiles.
  constexpr auto kLayers = std::to_array<std::array<int64_t, 4>>(
      {{3, 16, 3, 13}, {12, 16, 3, 13}, {200, 70, 1, 7}, {72, 130, 1, 43}, {32, 72, 3, 41}});
  for (const auto& [inputs, outputs, window, side] : kLayers) {
    ProgramMaker maker(inputs);
    const ValueId x = maker.input(DType::Float16, {2, inputs, side, side});
    maker.conv(x, square_conv(outputs, window),
               {.output = DType::Float16, .combine = ir::Combine::Add, .operand_type = DType::Float16});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << inputs << " inputs";
  }
}

TEST_P(EachBackend, FloatDepthwiseConvolutions) {
  const DType halves = backend->stores_halves() ? DType::Float16 : DType::Float32;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    ProgramMaker maker(seed);
    const int64_t channels = std::array{24, 7, 10, 36}[seed];
    ConvForm form = square_conv(channels, seed < 2 ? 3 : 5, seed % 2 ? 2 : 1);
    form.groups = channels;
    maker.conv(maker.input(seed % 3 ? halves : DType::Float32, {2, channels, 9, 14}), form,
               {.activation = {ir::ActivationKind::Silu}, .folded = false, .second_output = halves});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, FloatDepthwiseConvolutionsOfLongWindows) {
  ProgramMaker maker(1);
  maker.conv(maker.input(DType::Float32, {2, 12, 1, 61}),
             {.output_channels = 12, .height = {1}, .width = {31, 1, 15, 15}, .groups = 12},
             {.output = DType::Float32, .activation = {}});
  EXPECT_TRUE(every_tactic_agrees(*backend, maker));
}

TEST_P(EachBackend, AttentionOnHalves) {
  if (!backend->stores_halves()) GTEST_SKIP() << "this back end stores no FP16";
  constexpr auto kSizes = std::to_array<std::array<int64_t, 6>>({{2, 3, 197, 197, 64, 0},
                                                                 {1, 1, 300, 577, 64, 1},
                                                                 {3, 2, 49, 49, 64, 2},
                                                                 {2, 1, 130, 128, 64, 0},
                                                                 {2, 2, 3, 1, 64, 0},
                                                                 {2, 2, 33, 50, 80, 1},
                                                                 {2, 2, 7, 9, 5, 0}});
  for (const auto& [sequences, heads, queries, keys, head_size, masks] : kSizes) {
    ProgramMaker maker(queries);
    const ir::AttentionLayer layer{
        .sequences = sequences, .heads = heads, .queries = queries, .keys = keys, .head_size = head_size};
    for (const DType output : {DType::Int8, DType::Float16})
      maker.attention(layer, masks, {.output = output, .activation = {}}, DType::Float16, false);
    maker.attention(layer, masks, {.output = DType::Float32, .activation = {}}, DType::Float16);
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << queries << " queries";
  }
}

// So many heads that a persistent block goes several times round its rings, with tiles of every count.
TEST_P(EachBackend, AttentionOverManyHeads) {
  if (!backend->stores_halves()) GTEST_SKIP() << "this back end stores no FP16";
  for (const auto& [queries, keys] :
       {std::pair<int64_t, int64_t>{257, 257}, {40, 130}, {390, 17}, {100, 300}}) {
    ProgramMaker maker(keys);
    maker.attention({.sequences = 4, .heads = 5, .queries = queries, .keys = keys, .head_size = 48},
                    keys == 130, {.activation = {}}, DType::Float16, false);
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << keys << " keys";
  }
}

TEST_P(EachBackend, AttentionWhoseValuesHaveALengthOfTheirOwn) {
  for (const auto& [head_size, value_size] :
       {std::pair<int64_t, int64_t>{32, 64}, {96, 64}, {192, 48}, {256, 32}, {208, 80}, {32, 32}, {7, 10}}) {
    ProgramMaker maker(head_size);
    const ir::AttentionLayer layer{.sequences = 2,
                                   .heads = 2,
                                   .queries = 270,
                                   .keys = 170,
                                   .head_size = head_size,
                                   .value_size = value_size};
    const DType type = backend->stores_halves() ? DType::Float16 : DType::Float32;
    maker.attention(layer, head_size == 96, {.activation = {}}, type, false);
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << head_size << " and " << value_size;
  }
}

TEST_P(EachBackend, AttentionWithLongOrUnalignedVectors) {
  constexpr auto kSizes = std::to_array<std::array<int64_t, 4>>({{48, 48, 196, 196},
                                                                 {70, 77, 160, 160},
                                                                 {130, 65, 26, 26},
                                                                 {17, 129, 320, 24},
                                                                 {33, 64, 49, 49},
                                                                 {65, 15, 64, 272},
                                                                 {5, 90, 131, 257}});
  for (const auto& [queries, keys, head_size, value_size] : kSizes) {
    ProgramMaker maker(head_size);
    const ir::AttentionLayer layer{.sequences = 2,
                                   .heads = 3,
                                   .queries = queries,
                                   .keys = keys,
                                   .head_size = head_size,
                                   .value_size = value_size};
    maker.attention(layer, 0, {.activation = {}}, backend->stores_halves() ? DType::Float16 : DType::Float32);
    maker.attention(layer, 2, {.output = DType::Float32, .activation = {}});
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << head_size << " and " << value_size;
  }
}

TEST_P(EachBackend, AttentionInWindowsWithConstantMasks) {
  for (const auto& [tokens, head_size] : {std::pair<int64_t, int64_t>{49, 32}, {144, 64}, {20, 16}}) {
    ProgramMaker maker(tokens);
    const ir::AttentionLayer layer{
        .sequences = 3, .heads = 2, .queries = tokens, .keys = tokens, .head_size = head_size};
    maker.attention(layer, 2, tokens == 20 ? maker.random_epilogue() : EpilogueForm{.activation = {}},
                    backend->stores_halves() ? DType::Float16 : DType::Float32);
    for (const auto& [id, tensor] : maker.data) {
      if (maker.program[id].name == "mask") maker.program.values[id].constant = tensor;
    }
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << tokens << " tokens";
  }
}

}  // namespace octavo::test
