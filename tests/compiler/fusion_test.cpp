#include <fmt/core.h>

#include <array>
#include <cmath>

#include "compiler/compiled_model.h"
#include "tensor/convert.h"

namespace octavo::test {

TEST(Fusion, AResidualNetworkIsOneLayerAConvolution) {
  NetBuilder g(1);
  const auto stem = g.op("Relu", {g.conv(g.qdq(g.input("x", {2, 3, 12, 12})), 3, 16, 3, 1)});
  const auto skip = g.qdq(g.op("MaxPool", {stem}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}}));
  const auto middle = g.qdq(g.op("Relu", {g.conv(skip, 16, 8, 3, 1)}));
  const auto sum = g.op("Relu", {g.op("Add", {g.conv(middle, 8, 16, 1, 0), skip})});
  const auto head = g.conv(g.qdq(g.op("GlobalAveragePool", {sum})), 16, 10, 1, 0);
  const CompiledModel model(g.finish({g.op("Flatten", {head})}));
  EXPECT_EQ(model.layers(), "eCPCCPC");
  EXPECT_TRUE(model.matches_literal());

  const ir::Program& program = model.plan().program;
  const ir::Epilogue::Output& output = program.layers[1].epilogue()->outputs.at(0);
  EXPECT_EQ(program[output.value].type, DType::Int8);
  EXPECT_TRUE(program[output.value].is_non_negative());
  EXPECT_EQ(output.scale, 1);
}

// A copy of a check for each node on the way would multiply the region's terms.
TEST(Fusion, ACheckBehindJoinsStaysOneTerm) {
  NetBuilder g(1);
  const auto places = g.op("Cast", {g.op("Sigmoid", {g.input("at", {5})})}, {{"to", int64_t{7}}});
  const auto pair = g.op("Concat", {g.input("a", {3}), g.input("b", {4})}, {{"axis", int64_t{0}}});
  const auto joined =
      g.op("Concat", {g.op("Gather", {pair, places}), g.input("c", {2})}, {{"axis", int64_t{0}}});
  const CompiledModel model(g.finish({g.op("Tanh", {joined})}));
  size_t checks = 0;
  for (const ir::Layer& layer : model.plan().program.layers)
    checks += layer.as<ir::RegionLayer>()->region.terms(expr::Opcode::Check).size();
  EXPECT_EQ(checks, 1);
  EXPECT_TRUE(model.matches_literal());
}

// Outside its part of the join, the divisor is loaded as 0.
TEST(Fusion, ADivisorIsCheckedOnlyWhereItIsWanted) {
  NetBuilder g(1);
  const auto divisors = g.op("Cast", {g.op("Exp", {g.op("Abs", {g.input("x", {5})})})}, {{"to", int64_t{7}}});
  const auto quotients = g.op("Div", {g.integers({100}), divisors});
  const auto stored = g.op("CumSum", {divisors, g.constant(make_scalar(int64_t{0}))});
  const auto joined =
      g.op("Concat", {g.op("Div", {quotients, stored}), g.integers({7, 8})}, {{"axis", int64_t{0}}});
  const CompiledModel model(g.finish({g.op("Cast", {joined}, {{"to", int64_t{1}}})}));
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, EachCostlyPartOfAJoinIsStoredAndSoIsAHeavyJoin) {
  const auto stored_because = [](int parts) {
    NetBuilder g(1);
    std::vector<std::string> levels;
    for (int i = 0; i < parts; ++i) {
      const auto costly = g.op("Tanh", {g.op("Exp", {g.input(fmt::format("x{}", i), {6, 8})})});
      levels.push_back(g.op("Mul", {costly, g.constant(random_tensor(g.random, {6, 8}))}));
    }
    const auto joined = g.op("Concat", levels, {{"axis", int64_t{0}}});
    const CompiledModel model(g.finish({g.op("Sin", {joined})}));
    EXPECT_TRUE(model.matches_literal());
    std::map<std::string, int> counts;
    for (const ir::Layer& layer : model.plan().program.layers) ++counts[layer.obstacle.reason];
    return counts;
  };
  const std::string repeated = "what follows it would compute each of its elements several times",
                    large = "the region would be too large";
  EXPECT_EQ(stored_because(4), (std::map<std::string, int>{{"", 1}, {repeated, 4}}));
  EXPECT_EQ(stored_because(30), (std::map<std::string, int>{{"", 1}, {repeated, 30}, {large, 1}}));
}

TEST(Fusion, AGateAndTheResidualAfterItAreOneRegion) {
  NetBuilder g(1);
  const auto x = g.qdq(g.input("x", {2, 16, 6, 6})), y = g.conv(x, 16, 16, 1, 0);
  const auto gate = g.op("Sigmoid", {g.conv(g.qdq(g.op("GlobalAveragePool", {y})), 16, 16, 1, 0)});
  const auto scaled = g.op("Mul", {y, g.op("Expand", {gate, g.integers({2, 16, 6, 6})})});
  const CompiledModel model(g.finish({g.conv(g.qdq(g.op("Relu", {g.op("Add", {scaled, x})})), 16, 8, 1, 0)}));
  EXPECT_TRUE(model.layers().starts_with("eCPCnC")) << model.layers();
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, OnlyTheSoftmaxThatWeighsTwoBranchesIsStored) {
  NetBuilder g(1);
  const auto weights = g.op("Softmax", {g.input("scores", {2, 2, 16, 1, 1})}, {{"axis", int64_t{1}}});
  const auto weighted = g.op("Mul", {g.input("x", {2, 2, 16, 6, 6}), weights});
  const auto sum = g.op("ReduceSum", {weighted, g.integers({1})}, {{"keepdims", int64_t{0}}});
  const CompiledModel model(g.finish({g.op("Relu", {sum})}));
  EXPECT_EQ(model.layers(), "nn");
  EXPECT_TRUE(model.matches_literal(100));
}

// The levels of a feature pyramid become one sequence like this in front of deformable attention.
TEST(Fusion, GroupNormsInFrontOfAConcatSumEachGroupOnce) {
  NetBuilder g(1, 21);
  constexpr int64_t kChannels = 32, kGroups = 4;
  std::vector<std::string> levels;
  int64_t elements = 0;
  for (const int64_t side : {3, 6, 12}) {
    const auto x = g.conv(g.input("x" + std::to_string(side), {1, 8, side, side}), 8, kChannels, 1, 0);
    const auto scale = g.constant(random_tensor(g.random, {kGroups})),
               bias = g.constant(random_tensor(g.random, {kGroups}));
    const auto groups = g.op("Reshape", {x, g.integers({1, kGroups, -1})});
    const auto normed = g.op("Reshape", {g.op("InstanceNormalization", {groups, scale, bias}),
                                         g.integers({1, kChannels, side, side})});
    const auto affine =
        g.op("Add", {g.op("Mul", {normed, g.per_channel(kChannels)}), g.per_channel(kChannels)});
    const auto rows = g.op("Reshape", {affine, g.integers({1, kChannels, -1})});
    levels.push_back(g.op("Transpose", {rows}, {{"perm", Shape{0, 2, 1}}}));
    elements += kChannels * side * side;
  }
  const CompiledModel model(g.finish({g.op("Concat", levels, {{"axis", int64_t{1}}})}));
  EXPECT_TRUE(model.matches_literal(100));

  int64_t summed = 0;
  for (const ir::Layer& layer : model.plan().program.layers) {
    const auto* fused = layer.as<ir::RegionLayer>();
    if (!fused) continue;
    expr::for_each_term(fused->region.roots(), [&](const expr::Expr& term) {
      if (term->op == expr::Opcode::Reduce) summed += fused->region.positions_of(term) * term->integer;
    });
  }
  // One pass for the means and one for the variances.
  EXPECT_EQ(summed, 2 * elements);
}

TEST(Fusion, AnActivationsFloorReachesTheNextConvolution) {
  // The least of each function, in steps of NetBuilder::qdq.
  for (const auto& [kind, least] : {std::pair{"Relu", 0.0f},
                                    {"HardSwish", -11.83f},
                                    {"Silu", -8.79f},
                                    {"Gelu", -5.37f},
                                    {"Mish", -9.75f},
                                    {"LeakyRelu", -INFINITY}}) {
    NetBuilder g(1, 20);
    const auto activated = [&, op = std::string(kind)](const std::string& x, int64_t inputs) {
      const auto y = g.conv(x, inputs, 16, 1, 0);
      return op == "Silu" ? g.op("Mul", {y, g.op("Sigmoid", {y})}) : g.op(op, {y});
    };
    const auto first = g.qdq(activated(g.qdq(g.input("x", {1, 8, 6, 6})), 8));
    const auto sum = g.op("Add", {activated(first, 16), first});
    const auto joined = g.qdq(g.op("Concat", {sum, activated(first, 16)}, {{"axis", int64_t{1}}}));
    const CompiledModel model(g.finish({g.conv(joined, 32, 8, 1, 0)}));
    const ir::Program& program = model.plan().program;
    std::vector<float> floors;
    for (const ir::Layer& layer : program.layers) {
      if (const auto* conv = layer.as<ir::ConvLayer>()) floors.push_back(program[conv->input].lowest);
    }
    ASSERT_EQ(floors.size(), 4) << kind;
    EXPECT_EQ(floors[0], -INFINITY) << kind;
    EXPECT_EQ(floors[1], std::floor(least)) << kind;
    EXPECT_LE(floors[3], 2 * std::floor(least)) << kind;
    EXPECT_GE(floors[3], 2 * std::floor(least) - 1) << kind;
  }
}

TEST(Fusion, AKeptTensorIsStoredBesideItsQuantizedCopy) {
  NetBuilder g(2);
  const auto hidden = g.op("Relu", {g.conv(g.qdq(g.input("x", {1, 16, 5, 5})), 16, 16, 1, 0)});
  const CompiledModel model(g.finish({g.conv(g.qdq(hidden), 16, 16, 1, 0)}), {hidden});
  EXPECT_EQ(model.plan().program.layers[1].writes().size(), 2);
  EXPECT_EQ(model.plan().steps[1].observed.size(), 1);
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, ZeroPointsBecomeTheBorderCorrection) {
  NetBuilder g(3);
  const auto x = g.quantize_dequantize(g.input("x", {2, 5, 6, 7}), 0.0213f, 101, DType::UInt8);
  const CompiledModel model(g.finish({g.conv(x, 5, 9, 3, 1)}));
  EXPECT_EQ(model.plan().program.layers[1].epilogue()->bias.size(), 9 * 9);
  EXPECT_TRUE(model.matches_literal(100));
}

TEST(Fusion, ACentredConvolutionNeedsNoPadLayer) {
  NetBuilder g(4);
  const auto hidden = g.op("Relu", {g.conv(g.qdq(g.input("x", {2, 16, 6, 7})), 16, 8, 1, 0)});
  const auto padded = g.op("Pad", {hidden, g.integers({0, 0, 1, 2, 0, 0, 1, 0})});
  const auto centred = g.op("Add", {g.op("Mul", {padded, g.per_channel(8)}), g.per_channel(8)});
  const CompiledModel model(g.finish({g.conv(g.qdq(centred), 8, 4, 3, 0)}));
  EXPECT_EQ(model.layers(), "eCCe");
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, ABorderAtTheLeastByteIsPaddedAsUnsignedAndNeedsNoCorrection) {
  for (const float steps : {-128.0f, -127.0f}) {
    NetBuilder g(4);
    const auto hidden = g.op("Relu", {g.conv(g.qdq(g.input("x", {2, 16, 6, 7})), 16, 8, 1, 0)});
    const auto padded = g.op("Pad", {hidden, g.integers({0, 0, 1, 2, 0, 0, 1, 0})});
    const auto smoothed = g.op("Mul", {padded, g.op("Abs", {g.per_channel(8)})});
    const auto centred = g.op("Add", {smoothed, g.scalar(steps * 0.0317f)});
    const CompiledModel model(g.finish({g.conv(g.qdq(centred), 8, 4, 3, 0)}));
    ASSERT_EQ(model.layers(), "eCCe");
    const ir::Program& program = model.plan().program;
    const ir::ConvLayer& conv = *program.layers[2].as<ir::ConvLayer>();
    EXPECT_EQ(program[conv.input].type, steps == -128 ? DType::UInt8 : DType::Int8);
    EXPECT_EQ(conv.epilogue.row_class.empty(), steps == -128);
    // The ReLU's floor is the same byte in every channel, so either map goes in front of it.
    EXPECT_TRUE(program.layers[1].epilogue()->outputs[0].channel_scale.empty());
    EXPECT_TRUE(model.matches_literal());
  }
}

// A stem's kernel can take that layer in, and could not take a region.
TEST(Fusion, ACentredImageIsQuantizedByAPointwiseLayer) {
  NetBuilder g(4);
  const auto padded = g.op("Pad", {g.input("x", {2, 3, 6, 7}), g.integers({0, 0, 1, 1, 0, 0, 1, 1})});
  const auto centred = g.op("Add", {g.op("Mul", {padded, g.per_channel(3)}), g.per_channel(3)});
  const CompiledModel model(g.finish({g.conv(g.qdq(centred), 3, 4, 3, 0)}));
  EXPECT_EQ(model.layers(), "eCe");
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, CentredConvolutionsThatShareTheirInputNeedNoPadLayerEither) {
  NetBuilder g(4);
  const auto padded = g.op(
      "Pad", {g.conv(g.qdq(g.input("x", {2, 16, 6, 7})), 16, 8, 1, 0), g.integers({0, 0, 1, 1, 0, 0, 1, 1})});
  const auto centre = [&] { return g.qdq(g.op("Add", {padded, g.per_channel(8)})); };
  const auto shared = centre(), sum = g.op("Add", {g.conv(shared, 8, 4, 3, 0), g.conv(shared, 8, 4, 3, 0)});
  const CompiledModel model(g.finish({g.op("Add", {sum, g.conv(centre(), 8, 4, 3, 0)})}));
  EXPECT_EQ(model.plan().program.layers[1].writes().size(), 2);
  EXPECT_EQ(model.layers().find('n'), std::string::npos) << model.layers();
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, AMapAfterAReluFoldsInFrontOfItOnlyIfTheFloorSaturates) {
  for (const float steps : {-128.0f, -100.0f}) {
    NetBuilder g(6);
    const auto hidden = g.op("Relu", {g.conv(g.qdq(g.input("x", {2, 16, 6, 7})), 16, 8, 1, 0)});
    std::vector<float> floors(8, steps * 0.0317f);
    floors[3] -= 0.5f;
    const auto smoothed = g.op("Mul", {hidden, g.op("Abs", {g.per_channel(8)})});
    const auto centred = g.op("Add", {smoothed, g.constant(make_tensor({8, 1, 1}, floors))});
    const CompiledModel model(g.finish({g.conv(g.qdq(centred), 8, 4, 1, 0)}));
    EXPECT_EQ(model.plan().program.layers[1].epilogue()->outputs[0].channel_scale.empty(), steps == -128);
    EXPECT_TRUE(model.matches_literal());
  }
}

TEST(Fusion, AnInterpolationGoesFromBytesToBytes) {
  for (const std::string mode : {"linear", "cubic"}) {
    NetBuilder g(9);
    const auto small = g.qdq(g.op("Relu", {g.conv(g.qdq(g.input("x", {2, 16, 5, 6})), 16, 20, 1, 0)}));
    const auto large = g.op("Resize", {small, "", "", g.integers({2, 20, 11, 4})}, {{"mode", mode}});
    // With the scale that it came with, many results would be ties.
    const CompiledModel model(g.finish({g.conv(g.quantize_dequantize(large, 0.0291f), 20, 4, 1, 0)}));
    const ir::Program& program = model.plan().program;
    const ir::Layer& resize = program.layers.at(2);
    ASSERT_TRUE(resize.as<ir::ResampleLayer>());
    EXPECT_EQ(program[resize.reads()[0]].type, DType::Int8);
    EXPECT_EQ(program[resize.writes()[0]].type, DType::Int8);
    EXPECT_TRUE(model.matches_literal());
  }
}

TEST(Fusion, ProducersWriteStraightIntoAConcat) {
  NetBuilder g(5);
  const auto x = g.qdq(g.input("x", {2, 16, 4, 5}));
  const auto left = g.conv(x, 16, 32, 1, 0), right = g.conv(x, 16, 16, 3, 1);
  const auto silu = g.op("Mul", {right, g.op("Sigmoid", {right})});
  const CompiledModel model(
      g.finish({g.conv(g.qdq(g.op("Concat", {left, silu}, {{"axis", int64_t{1}}})), 48, 8, 1, 0)}));
  EXPECT_EQ(model.layers(), "eCCCe");
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, SmoothingAfterAPoolOrAConcatJoinsTheProducers) {
  NetBuilder g(8);
  const auto x = g.qdq(g.input("x", {2, 16, 6, 6}));
  const auto pooled = g.op("MaxPool", {g.conv(x, 16, 16, 1, 0)}, {{"kernel_shape", Shape{2, 2}}});
  const auto y =
      g.qdq(g.op("Add", {g.op("Mul", {pooled, g.op("Abs", {g.per_channel(16)})}), g.per_channel(16)}));
  const auto joined =
      g.op("Concat", {g.conv(y, 16, 16, 1, 0), g.conv(y, 16, 32, 3, 1)}, {{"axis", int64_t{1}}});
  const CompiledModel model(g.finish({g.conv(g.qdq(g.op("Mul", {joined, g.per_channel(48)})), 48, 8, 1, 0)}));
  EXPECT_EQ(model.layers(), "eCPCCCe");
  EXPECT_EQ(model.plan().program[model.plan().program.layers[1].writes()[0]].type, DType::Int8);
  EXPECT_TRUE(model.matches_literal());
}

TEST(Fusion, AFloatLayerSaysWhy) {
  NetBuilder g(6);
  const CompiledModel model(g.finish({g.conv(g.input("x", {1, 4, 3, 3}), 4, 4, 1, 0)}));
  EXPECT_EQ(model.layers(), "ece");
  const auto reason = model.plan().program.layers[1].float_reason.value_or(ir::FloatReason{});
  EXPECT_EQ(reason.cause, ir::FloatReason::Cause::Input);
  EXPECT_NE(reason.text.find("its input has no"), std::string::npos);
}

TEST(MemoryPlan, ALongChainNeedsNoMoreThanAShortOne) {
  const auto bytes_for = [](int length) {
    NetBuilder g(7);
    std::string x = g.input("x", {1, 16, 8, 8});
    for (int i = 0; i < length; ++i) x = g.conv(g.qdq(x), 16, 16, 1, 0);
    return CompiledModel(g.finish({x})).plan().memory.bytes;
  };
  EXPECT_EQ(bytes_for(40), bytes_for(4));
}

// Any tangle of the nodes that fusion, layout and the memory plan act on must still compute the graph.
TEST(Fusion, RandomGraphsMatchTheLiteralRun) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    NetBuilder g(seed);
    const int64_t c = std::array{3, 16, 20}[seed % 3];
    std::vector<std::string> tensors{g.input("x", {2, c, 4, 4})};
    const auto recent = [&] {
      return tensors[std::max<int64_t>(std::ssize(tensors) - g.random.integer(1, 3), 0)];
    };
    const Attributes window{{"kernel_shape", Shape{3, 3}}, {"pads", Shape(4, 1)}},
        channels{{"axis", int64_t{1}}};
    // A mean of nine steps never lands on a tie, where float sums would round either way; one of four or six
    // does.
    Attributes whole_window = window;
    whole_window["count_include_pad"] = int64_t{1};
    const std::vector<std::function<std::string(const std::string&)>> steps{
        [&](auto& x) { return g.conv(g.qdq(x), c, c, 3, 1); },
        [&](auto& x) { return g.conv(g.quantize_dequantize(x, 0.0291f, 120, DType::UInt8), c, c, 1, 0); },
        [&](auto& x) { return g.conv(x, c, c, 1, 0); },
        [&](auto& x) { return g.qdq(x); },
        [&](auto& x) { return g.op("Relu", {x}); },
        [&](auto& x) { return g.op("LeakyRelu", {x}); },
        [&](auto& x) { return g.op("PRelu", {x, g.per_channel(c)}); },
        [&](auto& x) { return g.op("Clip", {x, g.scalar(-0.53f), g.scalar(1.47f)}); },
        [&](auto& x) { return g.op("Mul", {x, g.op("Sigmoid", {x})}); },
        [&](auto& x) { return g.op("Mul", {g.per_channel(c), x}); },
        [&](auto& x) { return g.op("Sub", {g.per_channel(c), x}); },
        [&](auto& x) { return g.op("Add", {x, g.constant(random_tensor(g.random, {4}))}); },
        [&](auto& x) { return g.op("Add", {x, recent()}); },
        [&](auto& x) {
          return g.op("Mul", {x, g.op("HardSigmoid", {g.op("GlobalAveragePool", {recent()})})});
        },
        [&](auto& x) { return g.op("MaxPool", {x}, window); },
        [&](auto& x) { return g.op("AveragePool", {x}, whole_window); },
        [&](auto& x) { return g.op("Transpose", {x}, {{"perm", Shape{0, 1, 3, 2}}}); },
        [&](auto& x) { return g.conv(g.qdq(g.op("Concat", {x, recent()}, channels)), 2 * c, c, 1, 0); },
        [&](auto& x) { return g.conv(g.op("Concat", {recent(), x}, channels), 2 * c, c, 3, 1); },
        [&](auto& x) {
          return g.op("Reshape", {g.op("Softmax", {g.op("Reshape", {x, g.integers({2, c, 16})})}),
                                  g.integers({2, c, 4, 4})});
        },
        [&](auto& x) {
          const auto last = g.op("Transpose", {x}, {{"perm", Shape{0, 2, 3, 1}}});
          const auto mixed =
              g.op("MatMul", {last, g.constant(random_tensor(g.random, {c, c}, DType::Float32, 0.3f))});
          return g.op("Transpose", {mixed}, {{"perm", Shape{0, 3, 1, 2}}});
        }};
    for (int i = 0; i < 9; ++i) {
      const auto& step = steps[g.random.integer(0, std::ssize(steps) - 1)];
      tensors.push_back(step(recent()));
    }
    // A tie that rounds the other way costs a whole step, so this is as near as chains of Q/DQ allow.
    ASSERT_TRUE(CompiledModel(g.finish({tensors[9], tensors[g.random.integer(1, 8)]})).matches_literal(35))
        << "seed " << seed;
  }
}

}  // namespace octavo::test
