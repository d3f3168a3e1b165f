// What each GPU is offered, which takes no GPU to tell.

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cuda/loader.h"
#include "backends/program_maker.h"
#include "octavo/error.h"
#include "support/named_gpus.h"

namespace octavo::test {
namespace {

// The first guess for the program's first layer must be `hopper` on an H100, and `portable` on every other
// GPU, to which nothing of Hopper's is offered at all.
void expect_first_tactics(ProgramMaker& maker, const std::string& hopper, const std::string& portable) {
  const ir::Program& program = maker.finish();
  for (const std::string& gpu : gpu_names()) {
    const std::vector<runtime::Tactic> tactics = cuda::open_planner(gpu)->tactics(program, 0);
    const bool is_hopper = OCTAVO_BUILDS_HOPPER && gpu == "h100";
    ASSERT_FALSE(tactics.empty()) << gpu;
    EXPECT_TRUE(tactics[0].name.starts_with(is_hopper ? hopper : portable)) << gpu << ": " << tactics[0].name;
    for (const runtime::Tactic& tactic : tactics) {
      const bool needs_hopper = tactic.name.starts_with("wgmma") || tactic.name.ends_with(" rows");
      EXPECT_TRUE(is_hopper || !needs_hopper) << gpu << ": " << tactic.name;
      EXPECT_TRUE(std::isnormal(tactic.effort.compute_ms.value_or(1))) << gpu << ": " << tactic.name;
    }
  }
}

}  // namespace

TEST_F(Planning, OffersThePooledStemToHopperAlone) {
  ProgramMaker maker(1);
  const ValueId image = maker.input(ir::plain_value("image", DType::Float32, {1, 3, 64, 64}));
  const ValueId stem = maker.conv(maker.pointwise(image, 1, {.activation = {}}), square_conv(64, 7, 2));
  maker.pool(stem, ir::PoolLayer::Kind::Max, {3, 2, 1, 1}, {3, 2, 1, 1}, {});
  maker.make_last_a_copy();
  expect_first_tactics(maker, "wgmma quantize + stem + pool", "quantize + stem + pool");
}

TEST_F(Planning, OffersBottlenecksToHopperAlone) {
  ProgramMaker maker(1);
  // Enough pixels to fill an H100, without which the fusion would not be the first guess.
  const ValueId middle = maker.conv(maker.input(DType::Int8, {2, 64, 56, 56}), square_conv(64, 3));
  maker.conv(maker.conv(middle, square_conv(256, 1), {.combine = ir::Combine::Add}), square_conv(64, 1));
  expect_first_tactics(maker, "3x3 + expand + reduce", "mma");
}

TEST_F(Planning, OffersWgmmaAttentionToHopperAlone) {
  ProgramMaker maker(1);
  maker.attention({.heads = 2, .queries = 50, .keys = 50, .head_size = 64}, 0, {.activation = {}},
                  DType::Float16, false);
  expect_first_tactics(maker, "wgmma attention fp16", "attention fp16");
}

TEST_F(Planning, KernelTemplatesCompileForEveryDesign) {
  ProgramMaker maker(1);
  const ValueId image = maker.input(ir::plain_value("image", DType::Float32, {1, 3, 64, 64}));
  const EpilogueForm silu{.activation = {ir::ActivationKind::Silu}, .folded = false};
  const ValueId stem = maker.conv(maker.pointwise(image, 1, {.activation = {}}), square_conv(32, 3, 2), silu);
  EpilogueForm residual = silu;
  residual.per_channel_output = true;
  residual.combine = ir::Combine::AddAfterActivation;
  residual.second_output = DType::Int8;
  maker.conv(maker.conv(stem, square_conv(64, 3), residual), square_conv(1, 1), {.output = DType::Float16});
  maker.resample(stem, 40, 40, 2, silu);
  const ValueId halves = maker.input(DType::Float16, {1, 32, 20, 20});
  maker.conv(halves, square_conv(64, 1), silu);
  ConvForm depthwise = square_conv(32, 3);
  depthwise.groups = 32;
  maker.conv(stem, depthwise, residual);
  maker.conv(halves, depthwise, silu);
  maker.attention({.heads = 2, .queries = 50, .keys = 50, .head_size = 64}, 1, {.activation = {}},
                  DType::Float16);
  maker.attention({.heads = 2, .queries = 197, .keys = 197, .head_size = 64}, 0, {.activation = {}},
                  DType::Float16, false);
  const ValueId pooled = maker.pool(stem, ir::PoolLayer::Kind::Average, {32}, {32}, {});
  const ValueId gate =
      maker.conv(maker.conv(pooled, square_conv(8, 1)), square_conv(32, 1), {.output = DType::Float16});
  maker.pointwise(stem, 1, {.combine = ir::Combine::MultiplyAfterActivation, .operand = gate});
  const ValueId tokens = maker.input(DType::Int8, {1, 128, 1, 64});
  const ValueId linear =
      maker.conv(tokens, square_conv(128, 1), {.output = DType::Float16, .activation = {}});
  maker.conv(tokens, square_conv(128, 1),
             {.combine = ir::Combine::MultiplyAfterActivation, .operand = linear});
  const ir::Program& program = maker.finish();
  for (const std::string gpu : {"t4", "a100", "h100"}) {
    std::set<std::tuple<std::string, size_t, size_t>> families;
    for (size_t position = 0; position < program.layers.size(); ++position) {
      for (const runtime::Tactic& tactic : cuda::open_planner(gpu)->tactics(program, position)) {
        // One of each family and layer, since each takes about a second.
        const std::string family = tactic.name.substr(0, tactic.name.find_first_of("0123456789"));
        if (!tactic.compile || !families.emplace(family, position, tactic.layer_count).second) continue;
        EXPECT_FALSE(tactic.compile().get().empty()) << gpu << ": " << tactic.name;
      }
    }
    EXPECT_GE(families.size(), 6) << gpu;
  }
}

TEST_F(Planning, FusesSqueezeAndExciteUnlessAnotherLayerNeedsItsVectors) {
  for (const bool shares_gate : {false, true}) {
    ProgramMaker maker(1);
    const ValueId x = maker.input(DType::Int8, {2, 96, 14, 14});
    const ValueId pooled = maker.pool(x, ir::PoolLayer::Kind::Average, {14}, {14}, {});
    const ValueId gate = maker.conv(maker.conv(pooled, square_conv(4, 1)), square_conv(96, 1));
    maker.pointwise(x, 1, {.combine = ir::Combine::MultiplyAfterActivation, .operand = gate});
    if (shares_gate) maker.pointwise(gate, 1, {});
    const ir::Program& program = maker.finish();
    for (const std::string& gpu : gpu_names()) {
      const std::vector<runtime::Tactic> tactics = cuda::open_planner(gpu)->tactics(program, 0);
      EXPECT_EQ(std::ranges::max(tactics, {}, &runtime::Tactic::layer_count).layer_count, shares_gate ? 3 : 4)
          << gpu;
    }
  }
}

TEST_F(Planning, OffersLibrariesWithoutOpeningThem) {
  ProgramMaker maker(1);
  maker.conv(maker.input(DType::Float32, {1, 32, 8, 8}), square_conv(32, 1), {.output = DType::Float32});
  expect_first_tactics(maker, "cublas", "cublas");
}

TEST_F(Planning, CountsTheLastWaveOfTilesAsAFullOne) {
  const auto compute_ms = [](int64_t tiles) {
    ProgramMaker maker(1);
    maker.conv(maker.input(DType::Int8, {tiles, 128, 6, 16}), square_conv(128, 1));
    const std::vector<runtime::Tactic> tactics = cuda::open_planner("t4")->tactics(maker.finish(), 0);
    const auto tactic = std::ranges::find(tactics, "mma 96x128", &runtime::Tactic::name);
    return tactics.at(tactic - tactics.begin()).effort.compute_ms.value();
  };
  // A T4 has 40 multiprocessors.
  EXPECT_DOUBLE_EQ(compute_ms(41), compute_ms(80));
  EXPECT_GT(compute_ms(81), compute_ms(80));
  EXPECT_NEAR(compute_ms(81) - compute_ms(80), compute_ms(160) - compute_ms(120), 1e-12);
}

TEST_F(Planning, GuessesByEachGpusOwnRates) {
  ProgramMaker maker(1);
  maker.conv(maker.input(DType::Int8, {1, 1024, 1, 1536}), square_conv(256, 1));
  const ir::Program& program = maker.finish();
  // The 32 largest tiles are two full waves on an Orin, and would leave most of an A100 idle.
  EXPECT_EQ(cuda::open_planner("orin")->tactics(program, 0).at(0).name, "mma 96x128");
  EXPECT_EQ(cuda::open_planner("a100")->tactics(program, 0).at(0).name, "mma 64x64");
}

TEST_F(Planning, HasNoMemoryAndNoStreams) {
  const auto planner = cuda::open_planner("t4");
  EXPECT_FALSE(planner->is_present());
  EXPECT_THROW(planner->allocate(16), Error);
  EXPECT_THROW(planner->open_stream(), Error);
  EXPECT_THROW(cuda::open_planner("t5"), Error);
}

}  // namespace octavo::test
