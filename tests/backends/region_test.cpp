#include <cstdlib>

#include "backends/case_builder.h"
#include "backends/cuda/loader.h"
#include "backends/operator_cases.h"
#include "backends/random_graph.h"
#include "backends/under_test.h"
#include "expr/loops.h"
#include "ir/region_form.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "support/named_gpus.h"
#include "tensor/shape.h"

namespace octavo::test {

TEST_P(EachBackend, EveryOperatorHasAKernelThatGivesThePlainResult) {
  for (const ops::Operator& op : ops::all_operators()) {
    if (!runs_with_static_shapes(op)) continue;
    const std::vector<GraphCase> cases = cases_of(op);
    EXPECT_FALSE(cases.empty()) << op.name << " needs a line in operator_cases.cpp";
    for (const GraphCase& given : cases) EXPECT_TRUE(matches_plain(backend, given));
  }
}

TEST_F(Planning, EveryOperatorHasAPlanOnEveryGpu) {
  for (const ops::Operator& op : ops::all_operators()) {
    if (!runs_with_static_shapes(op)) continue;
    for (const GraphCase& given : cases_of(op)) {
      for (const std::string& gpu : gpu_names())
        EXPECT_TRUE(stays_on_device(*plan_on(cuda::open_planner(gpu), given.graph)))
            << op.name << " on " << gpu;
    }
  }
}

TEST_P(EachBackend, RandomGraphsGiveThePlainResult) {
  const char* wanted = std::getenv("OCTAVO_TEST_SEEDS");
  const uint64_t seeds = wanted ? std::stoull(wanted) : backend->is_host() ? 150 : 40;
  for (uint64_t seed = 0; seed < seeds; ++seed)
    EXPECT_TRUE(matches_plain(backend, random_graph(seed), 1e-4)) << "seed " << seed;
}

// They are cut into pieces, the last of which may be short, or are too long for a GPU's registers.
TEST_P(EachBackend, LongRowsAreReducedAlongEitherAxis) {
  for (const Shape& shape : {Shape{2, 300007}, Shape{262144, 2}, Shape{40, 9000}, Shape{3000, 96}}) {
    CaseBuilder g;
    const std::string x = g.floats(shape);
    const int64_t axis = shape[0] > shape[1] ? 0 : 1;
    EXPECT_TRUE(matches_plain(backend, g.finish_case({g.op("LogSoftmax", {x}, {{"axis", axis}}),
                                                      g.op("ReduceSumSquare", {x, g.integers({axis})}),
                                                      g.op("ArgMax", {x}, {{"axis", axis}})})));
  }
}

namespace {

// A convolution on each side keeps the channels last. PyTorch spells the norm with a Reshape on each side.
GraphCase group_norm_between_convolutions(const Shape& shape, int64_t groups, bool is_spelled) {
  CaseBuilder g;
  const int64_t channels = shape[1];
  const auto mixed = [&](const std::string& x) {
    return g.op("Conv", {x, g.weights({channels, channels, 1, 1})});
  };
  std::string x = mixed(g.floats(shape));
  if (is_spelled) {
    x = g.op("Reshape", {x, g.integers({shape[0], groups, -1})});
    x = g.op("InstanceNormalization", {x, g.weights({groups}), g.weights({groups})});
    x = g.op("Mul", {g.op("Reshape", {x, g.integers(shape)}), g.weights({channels, 1, 1})});
  } else {
    x = g.op("GroupNormalization", {x, g.weights({channels}), g.weights({channels})},
             {{"num_groups", groups}});
  }
  return g.finish_case({mixed(g.op("Relu", {x}))});
}

}  // namespace

TEST_P(EachBackend, GroupNormsWithChannelsLast) {
  for (const Shape& shape :
       {Shape{1, 64, 7, 7}, Shape{2, 48, 14, 9}, Shape{1, 16, 1, 4099}, Shape{1, 32, 56, 56}}) {
    for (const int64_t groups : {int64_t{1}, int64_t{2}, int64_t{8}, shape[1]}) {
      for (const bool is_spelled : {false, true})
        EXPECT_TRUE(matches_plain(backend, group_norm_between_convolutions(shape, groups, is_spelled), 1e-4))
            << format_shape(shape) << " in " << groups;
    }
  }
}

TEST_P(EachBackend, AGroupNormDividesNoIndex) {
  for (const bool is_spelled : {false, true}) {
    const auto plan = plan_on(backend, group_norm_between_convolutions({2, 64, 7, 7}, 4, is_spelled).graph);
    const auto norm = std::ranges::find_if(
        plan->program.layers, [](const ir::Layer& layer) { return layer.as<ir::RegionLayer>(); });
    ASSERT_NE(norm, plan->program.layers.end());
    const expr::Region region = with_simple_loops(ir::region_form(plan->program, *norm));
    EXPECT_EQ(region.inner, (Shape{49, 16}));
    EXPECT_TRUE(region.terms(expr::Opcode::Mod).empty());
  }
}

// Widths on either side of each vector's, and tiles that are taller or wider.
TEST_P(EachBackend, OperandsThatRepeatAlongEitherAxis) {
  for (const int64_t rows : {2, 3, 150}) {
    for (const int64_t columns : {7, 8, 9, 17, 33, 1030}) {
      CaseBuilder g;
      const std::string down = g.floats({rows, 1}), across = g.floats({columns}),
                        x = g.floats({rows, columns});
      const std::string root = g.op("Sqrt", {g.op("Abs", {g.op("Sub", {down, across})})});
      EXPECT_TRUE(
          matches_plain(backend, g.finish_case({g.op("Where", {g.op("Less", {x, down}), across, root})}), 0))
          << rows << " by " << columns;
    }
  }
}

// With channels last, a sampler blends whole rows. Some samples fall outside the image.
TEST_P(EachBackend, SamplersWithChannelsLast) {
  for (const int64_t channels : {1, 9, 32, 45}) {
    CaseBuilder g;
    const std::string image =
        g.op("Transpose", {g.floats({2, 5, 7, channels})}, {{"perm", Shape{0, 3, 1, 2}}});
    const std::string samples = g.op("GridSample", {image, g.floats({2, 131, 3, 2}, 0.8f)});
    const std::string blend =
        g.op("ReduceSum", {g.op("Mul", {samples, g.floats({2, 1, 131, 3})}), g.integers({3})});
    EXPECT_TRUE(
        matches_plain(backend, g.finish_case({g.op("Transpose", {blend}, {{"perm", Shape{0, 2, 3, 1}}})})))
        << channels << " channels";
  }
}

TEST_P(EachBackend, IntegersHoldOverTheirWholeRange) {
  CaseBuilder g;
  const std::string a = g.whole({3, 37}, INT64_MIN / 4, INT64_MAX / 4), b = g.whole({3, 37}, -9, 9);
  const std::string edges = g.given(make_vector<float>(
      {NAN, INFINITY, -INFINITY, 0x1p63f, -0x1p63f, 0x1.fffffep62f, -1e19f, 2.9f, -2.9f, 0x1p40f, -0.0f}));
  EXPECT_TRUE(matches_plain(
      backend,
      g.finish_case(
          {g.op("Where", {g.op("Less", {a, b}), g.op("Mul", {a, b}), g.op("Max", {g.op("Sub", {b, a}), b})}),
           g.op("Cast", {a}, {{"to", int64_t{1}}}), g.op("Cast", {edges}, {{"to", int64_t{7}}})}),
      0));
}

// Small numbers are divided as doubles.
TEST_P(EachBackend, QuotientsAreExactOnEitherSideOf32Bits) {
  for (const int64_t most : {int64_t{90}, int64_t{INT32_MAX}, int64_t{1} << 32, int64_t{1} << 60}) {
    for (const int64_t divisor : {int64_t{7}, int64_t{-7}, most}) {
      CaseBuilder g;
      const std::string a = g.whole({5, 37}, -most - 1, most), b = g.integers({divisor});
      EXPECT_TRUE(matches_plain(backend, g.finish_case({g.op("Div", {a, b}), g.op("Mod", {a, b})}), 0))
          << most << " by " << divisor;
    }
  }
}

// Counts of rows on either side of a vector's.
TEST_P(EachBackend, ShortRowsAreReduced) {
  for (const int64_t rows : {15, 16, 53}) {
    for (const int64_t columns : {16, 21, 64}) {
      CaseBuilder g;
      EXPECT_TRUE(matches_plain(backend, g.finish_case({g.op("Softmax", {g.floats({rows, columns}, 9)})})))
          << rows << " by " << columns;
    }
  }
}

// The reduction decides how the tiles lie, so their stores go across memory.
TEST_P(EachBackend, NormalisedColumnsAreStoredAsRows) {
  for (const Shape& shape : {Shape{70, 37}, Shape{19, 131}}) {
    CaseBuilder g;
    const auto turned = [&] {
      return g.op("Transpose", {g.op("Softmax", {g.floats(shape, 30)}, {{"axis", int64_t{0}}})});
    };
    const std::string bytes = g.op("QuantizeLinear", {turned(), g.scalar(0.01f)});
    EXPECT_TRUE(matches_plain(backend, g.finish_case({turned(), bytes})));
  }
}

namespace {

// As a detector's head does, it joins boxes, objectness and classes at each level, and then the levels.
GraphCase joined_head(int64_t batch, int64_t levels) {
  CaseBuilder g;
  std::vector<std::string> maps;
  for (int64_t side = levels; side > 0; --side) {
    const auto part = [&](int64_t channels) { return g.floats({batch, channels, 4 * side, 4 * side}); };
    const std::string map = g.op("Concat", {part(4), part(1), part(20)}, {{"axis", int64_t{1}}});
    maps.push_back(g.op("Reshape", {map, g.integers({batch, 25, -1})}));
  }
  return g.finish_case(
      {g.op("Transpose", {g.op("Concat", maps, {{"axis", int64_t{2}}})}, {{"perm", Shape{0, 2, 1}}})});
}

}  // namespace

TEST_P(EachBackend, JoinsOfManyTensors) {
  for (const int64_t levels : {1, 3, 5})
    EXPECT_TRUE(matches_plain(backend, joined_head(2, levels))) << levels;
}

TEST_F(Planning, AJoinIsOneKernelUntilItsTestsCostMoreThanLaunches) {
  const auto last_tactic = [](int64_t batch) {
    return plan_on(cuda::open_planner("h100"), joined_head(batch, 3).graph)->steps.back().tactic;
  };
  EXPECT_EQ(last_tactic(8), "region");
  EXPECT_EQ(last_tactic(2048), "region in parts");
}

// Tuning feeds noise to whatever has several tactics.
TEST_F(Planning, AJoinThatChecksItsIndicesIsNotTimed) {
  for (const bool has_indices : {false, true}) {
    CaseBuilder g;
    const std::string last =
        has_indices ? g.op("Gather", {g.floats({50, 3}), g.whole({40}, 0, 49)}) : g.floats({40, 3});
    const std::string joined =
        g.op("Concat", {g.floats({40, 3}), g.floats({40, 3}), last}, {{"axis", int64_t{1}}});
    const auto planner = cuda::open_planner("h100");
    const auto plan = plan_on(planner, g.finish({g.op("Transpose", {joined})}));
    const auto tactics = planner->tactics(plan->program, plan->steps.back().first_layer);
    EXPECT_EQ(tactics.size(), 2);
    EXPECT_EQ(std::ranges::count(tactics, true, &runtime::Tactic::is_worth_timing), has_indices ? 1 : 2);
  }
}

// The last axis of each of these regions has only a few positions, and decides where an element comes from.
TEST_P(EachBackend, InterleavedChannels) {
  for (const int64_t ways : {2, 3, 4}) {
    CaseBuilder g;
    const int64_t rows = 70, channels = 29 * ways;
    const auto interleaved = [&](const std::string& x) {
      const std::string groups = g.op("Reshape", {x, g.integers({rows, ways, 29})});
      return g.op("Reshape",
                  {g.op("Transpose", {groups}, {{"perm", Shape{0, 2, 1}}}), g.integers({rows, -1})});
    };
    const auto slice = [&](const std::string& x, int64_t first, int64_t end, int64_t step) {
      return g.op("Slice", {x, g.integers({first}), g.integers({end}), g.integers({1}), g.integers({step})});
    };
    const auto joined = [&](const std::string& x) {
      return g.op("Concat", {slice(x, 0, 31, 1), g.floats({rows, channels - 31})}, {{"axis", int64_t{1}}});
    };
    const std::string x = g.floats({rows, channels});
    std::vector<std::string> turned;
    for (int64_t way = ways; way-- > 0;) {
      const std::string part = g.op("Unsqueeze", {slice(x, way, channels, ways), g.integers({2})});
      turned.push_back(way == 1 ? g.op("Neg", {part}) : part);
    }
    const std::string rotated =
        g.op("Reshape", {g.op("Concat", turned, {{"axis", int64_t{2}}}), g.integers({rows, -1})});
    EXPECT_TRUE(matches_plain(
        backend, g.finish_case({interleaved(joined(interleaved(joined(x)))),
                                g.op("Add", {x, g.op("Mul", {rotated, g.floats({channels})})})})))
        << ways << " ways";
  }
}

// Odd extents allow no vectors, and leave a GPU's tiles hanging over the edges.
TEST_P(EachBackend, TranspositionsOfOddExtents) {
  for (const Shape& shape : {Shape{2, 3, 67, 131}, Shape{12, 5, 9, 197}, Shape{3, 7, 45, 72}}) {
    for (const Shape& order : {Shape{0, 1, 3, 2}, Shape{0, 2, 3, 1}, Shape{3, 2, 1, 0}}) {
      CaseBuilder g;
      const auto turned = [&](const std::string& x) { return g.op("Transpose", {x}, {{"perm", order}}); };
      const std::string floats = g.op("Add", {g.floats(shape), g.floats({shape[3]})});
      const std::string bytes = g.whole(shape, -128, 127, DType::Int8);
      EXPECT_TRUE(matches_plain(backend, g.finish_case({turned(floats), turned(bytes)})));
    }
  }
}

TEST_P(EachBackend, RowsFarFromZeroAndMaskedScores) {
  for (const int64_t length : {1, 7, 16, 197, 768, 5000}) {
    CaseBuilder g(length);
    Tensor shifted = random_tensor(g.random, {9, length}),
           scores = random_tensor(g.random, {9, length}, DType::Float32, 20);
    for (float& value : shifted.values<float>()) value += 100;
    for (int64_t i = 0; i < scores.size(); ++i) {
      if (i % length % 3 == 1) scores.values<float>()[i] = -INFINITY;
    }
    const std::string x = g.given(shifted);
    EXPECT_TRUE(
        matches_plain(backend,
                      g.finish_case({g.op("LayerNormalization", {x, g.floats({length}), g.floats({length})}),
                                     g.op("Softmax", {x}), g.op("Softmax", {g.given(scores)})}),
                      1e-4))
        << length;
  }
}

TEST_P(EachBackend, FunctionsHoldOverTheWholeRangeOfFloats) {
  std::vector<float> numbers{0, NAN, INFINITY, 1e-40f, 88.5f, 89, 100};
  for (int power = -120; power < 120; power += 3) numbers.push_back(std::ldexp(1.37f, power));
  for (int i = 1; i < 200; ++i) numbers.push_back(0.11f * static_cast<float>(i));
  for (const float number : std::vector(numbers)) numbers.push_back(-number);
  for (const char* op :
       {"Exp", "Log", "Erf", "Tanh", "Sigmoid", "Floor", "Round", "Relu", "Softplus", "Sqrt"}) {
    CaseBuilder g;
    // Reversed, so that it is no epilogue, which is free in how it treats NaN.
    const std::string x = g.op("Slice", {g.given(make_vector(numbers)), g.integers({-1}), g.integers({-9999}),
                                         g.integers({0}), g.integers({-1})});
    const GraphCase given = g.finish_case({g.op(op, {x}, {}, "y")});
    const std::vector<float> actual = to_floats(run_on(backend, given).at("y")),
                             expected = to_floats(ops::evaluate(given.graph, given.inputs).at("y"));
    for (size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
      EXPECT_NEAR(actual[i], expected[i], 1e-5 * std::abs(expected[i]) + 1e-37)
          << op << " of " << numbers.end()[-1 - i];
    }
  }
}

TEST_P(EachBackend, BadIndicesAndDivisorsAreRefused) {
  CaseBuilder g;
  const std::string table = g.floats({5, 8});
  const GraphCase outside =
      g.finish_case({g.op("Gather", {table, g.given(make_vector<int64_t>({1, 5, 2}))})});
  EXPECT_TRUE(refuses([&] { run_on(backend, outside); }, {"Gather", "outside an axis of length 5"}));
  const GraphCase zero = g.finish_case({g.op("Div", {g.whole({40}, 1, 9), g.whole({40}, 0, 1)})});
  EXPECT_TRUE(refuses([&] { run_on(backend, zero); }, {"Div", "divided by zero"}));
}

TEST_P(EachBackend, DropoutRefusesATrainingModeThatIsGivenAtRunTime) {
  for (const bool training : {false, true}) {
    CaseBuilder g;
    const GraphCase given =
        g.finish_case({g.op("Dropout", {g.floats({3, 5}), g.scalar(0.5f), g.given(make_scalar(training))})});
    EXPECT_TRUE(training ? refuses([&] { run_on(backend, given); }, {"training mode"})
                         : matches_plain(backend, given));
  }
}

// Where a part of a Concat is not wanted, its divisor is loaded as 0.
TEST_P(EachBackend, ChecksIgnoreElementsThatAreNotWanted) {
  CaseBuilder g;
  const std::string quotient = g.op("Div", {g.whole({3, 5}, 1, 99), g.whole({3, 5}, 1, 9)});
  EXPECT_TRUE(matches_plain(
      backend, g.finish_case({g.op("Concat", {quotient, g.whole({3, 2}, 0, 9)}, {{"axis", int64_t{1}}})})));
}

}  // namespace octavo::test
