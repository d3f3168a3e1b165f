#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>

#include "compiler/compiled_model.h"
#include "passes/pipeline.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::test {
namespace {

using Name = std::string;
constexpr int64_t kBatch = 2, kTokens = 16, kHeads = 2, kHead = 8, kWidth = kHeads * kHead;

// One letter a layer: Norm, Attention, a region that only Moves or any other Region, a pointwise (e) layer, a
// product in INT8 (C) or float (c), or
// ?.
std::string kinds_of(const CompiledModel& model) {
  std::string letters = model.layers();
  for (size_t i = 0; i < letters.size(); ++i) {
    const ir::Layer& layer = model.plan().program.layers[i];
    if (layer.as<ir::NormLayer>()) letters[i] = 'N';
    if (layer.as<ir::AttentionLayer>()) letters[i] = 'A';
    if (const auto* region = layer.as<ir::RegionLayer>()) letters[i] = region->operators.empty() ? 'M' : 'R';
    if (layer.as<ir::NodeLayer>()) letters[i] = '?';
  }
  return letters;
}

enum class Spelling { Separate, Packed, SequenceFirst, ShiftedWindows, PaddedWindows };

class BlockBuilder : public NetBuilder {
 public:
  BlockBuilder(Spelling spelling, bool int8) : NetBuilder(5), spelling_(spelling), int8_(int8) {}

  Name block(const Name& x) {
    const Name middle = op("Add", {x, attention(norm(x))});
    return op("Add", {linear(gelu(linear(norm(middle), kWidth, 32)), 32, kWidth), middle});
  }

  Name noise(Shape shape) { return constant(random_tensor(random, std::move(shape), DType::Float32, 0.3f)); }
  Name reshape(const Name& x, const Shape& shape) { return op("Reshape", {x, integers(shape)}); }
  Name permute(const Name& x, Shape order) { return op("Transpose", {x}, {{"perm", std::move(order)}}); }
  Name slice(const Name& x, int64_t axis, int64_t first, int64_t end, int64_t step = 1) {
    return op("Slice", {x, integers({first}), integers({end}), integers({axis}), integers({step})});
  }
  Name roll(const Name& x, int64_t by) {
    return op("Concat", {slice(x, 1, by, kTokens), slice(x, 1, 0, by)}, {{"axis", int64_t{1}}});
  }

  Name norm(const Name& x) {
    if (spelling_ != Spelling::Separate)
      return op("LayerNormalization", {x, op("Add", {noise({kWidth}), scalar(1)}), noise({kWidth})});
    const Attributes last{{"axes", Shape{-1}}};
    const Name centred = op("Sub", {x, op("ReduceMean", {x}, last)});
    const Name variance = op("ReduceMean", {op("Pow", {centred, scalar(2)})}, last);
    return op("Add",
              {op("Div", {centred, op("Sqrt", {op("Add", {variance, scalar(1e-6f)})})}), noise({kWidth})});
  }

  Name gelu(const Name& x, float half = 0.5f) {
    if (spelling_ == Spelling::SequenceFirst) return op("Gelu", {x});
    if (spelling_ == Spelling::Separate)
      return op(
          "Mul",
          {op("Mul",
              {x, op("Add", {op("Erf", {op("Div", {x, scalar(std::numbers::sqrt2_v<float>)})}), scalar(1)})}),
           scalar(half)});
    const Name cubic = op("Add", {x, op("Mul", {scalar(0.044715f), op("Pow", {x, scalar(3)})})});
    return op("Mul", {op("Mul", {scalar(half), x}),
                      op("Add", {scalar(1), op("Tanh", {op("Mul", {cubic, scalar(0.79788456f)})})})});
  }

  Name linear(const Name& x, int64_t inputs, int64_t outputs) {
    products_inputs.push_back(x);
    Name weights = noise({inputs, outputs});
    if (int8_) {
      const Tensor scales =
          make_vector(std::vector(outputs, static_cast<float>(random.uniform(0.002, 0.004))));
      weights = op("DequantizeLinear",
                   {constant(random_tensor(random, {inputs, outputs}, DType::Int8)), constant(scales)});
    }
    return op("Add", {noise({outputs}), op("MatMul", {int8_ ? qdq(x) : x, weights})});
  }

  std::vector<Name> products_inputs;

 private:
  Name attention(const Name& x) {
    const Shape rows{kBatch, kTokens, kWidth};
    if (spelling_ == Spelling::Separate) {
      const auto heads = [&](Shape order) {
        return permute(reshape(linear(x, kWidth, kWidth), {kBatch, kTokens, kHeads, kHead}),
                       std::move(order));
      };
      const Name scores = op("Div", {op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), scalar(3)});
      return linear(
          reshape(permute(op("MatMul", {op("Softmax", {scores}), heads({0, 2, 1, 3})}), {0, 2, 1, 3}), rows),
          kWidth, kWidth);
    }
    if (spelling_ == Spelling::Packed) return windows(x, kBatch, kTokens, false);
    if (spelling_ == Spelling::PaddedWindows) {
      const Name parts = reshape(op("Pad", {x, integers({0, 0, 0, 0, 2, 0})}), {3 * kBatch, 6, kWidth});
      return slice(reshape(windows(parts, 3 * kBatch, 6, false), {kBatch, 18, kWidth}), 1, 0, kTokens);
    }
    if (spelling_ == Spelling::ShiftedWindows) {
      const Name parts = reshape(permute(reshape(roll(x, 3), {kBatch, 4, 4, kWidth}), {0, 2, 1, 3}),
                                 {4 * kBatch, 4, kWidth});
      return roll(
          reshape(permute(reshape(windows(parts, 4 * kBatch, 4, true), {kBatch, 4, 4, kWidth}), {0, 2, 1, 3}),
                  rows),
          kTokens - 3);
    }
    const Name packed = linear(permute(x, {1, 0, 2}), kWidth, 3 * kWidth);
    const auto heads = [&](int64_t i, Shape order) {
      return permute(
          reshape(slice(packed, 2, i * kWidth, (i + 1) * kWidth), {kTokens, kBatch * kHeads, kHead}),
          std::move(order));
    };
    const Name scores = op("MatMul", {op("Mul", {heads(0, {1, 0, 2}), scalar(0.6f)}),
                                      op("Mul", {scalar(0.6f), heads(1, {1, 2, 0})})});
    const Name weights = op("Softmax", {scores});
    const Name result =
        op("MatMul", {op("Where", {op("IsNaN", {weights}), scalar(0), weights}), heads(2, {1, 0, 2})});
    const Name projected =
        linear(reshape(permute(result, {1, 0, 2}), {kTokens * kBatch, kWidth}), kWidth, kWidth);
    return permute(reshape(projected, {kTokens, kBatch, kWidth}), {1, 0, 2});
  }

  Name windows(const Name& x, int64_t count, int64_t tokens, bool masked) {
    const Name packed =
        permute(reshape(linear(x, kWidth, 3 * kWidth), {count, tokens, 3, kHeads, kHead}), {2, 0, 3, 1, 4});
    const auto part = [&](int64_t i) { return op("Gather", {packed, constant(make_scalar(i))}); };
    Name scores = op("MatMul", {op("Mul", {part(0), scalar(0.35f)}), permute(part(1), {0, 1, 3, 2})});
    if (masked) {
      scores = reshape(op("Add", {scores, noise({1, kHeads, tokens, tokens})}),
                       {kBatch, -1, kHeads, tokens, tokens});
      scores = reshape(op("Add", {scores, noise({count / kBatch, 1, tokens, tokens})}),
                       {count, kHeads, tokens, tokens});
    }
    return linear(reshape(permute(op("MatMul", {op("Softmax", {scores}), part(2)}), {0, 2, 1, 3}),
                          {count, tokens, kWidth}),
                  kWidth, kWidth);
  }

  Spelling spelling_;
  bool int8_;
};

constexpr std::array kSpellings{Spelling::Separate, Spelling::Packed, Spelling::SequenceFirst,
                                Spelling::ShiftedWindows};

}  // namespace

TEST(Transformer, ABlockIsSevenLayersInEverySpelling) {
  for (const Spelling spelling : kSpellings) {
    for (const bool int8 : {false, true}) {
      SCOPED_TRACE(static_cast<int>(spelling));
      BlockBuilder g(spelling, int8);
      const CompiledModel model(g.finish({g.block(g.input("x", {kBatch, kTokens, kWidth}))}));
      EXPECT_EQ(kinds_of(model), int8 ? "NCACNCC" : "NcAcNcc");
      EXPECT_TRUE(model.matches_literal(int8 ? 50 : 100));
    }
  }
}

TEST(Transformer, PaddingOfWindowsComesAndGoesInBytes) {
  BlockBuilder g(Spelling::PaddedWindows, true);
  const CompiledModel model(g.finish({g.block(g.input("x", {kBatch, kTokens, kWidth}))}));
  EXPECT_EQ(kinds_of(model), "NMCAMCNCC");
  EXPECT_TRUE(model.matches_literal(50));
}

TEST(Transformer, TheInputsOfProductsCanBeObserved) {
  for (const Spelling spelling : kSpellings) {
    BlockBuilder g(spelling, false);
    const Graph graph = g.finish({g.block(g.input("x", {kBatch, kTokens, kWidth}))});
    const compiler::TensorNames kept(g.products_inputs.begin(), g.products_inputs.end());
    const CompiledModel model(graph, kept);
    EXPECT_EQ(model.plan().program.observed.size(), kept.size());
    EXPECT_EQ(std::ranges::count(kinds_of(model), 'A'), 1);
    EXPECT_TRUE(model.matches_literal(100));
  }
}

TEST(Transformer, AttentionIsFusedWithChannelsFirstAndLongerValues) {
  BlockBuilder g(Spelling::Packed, false);
  const Name q = g.input("q", {kBatch, kHeads, 4, kTokens}), k = g.input("k", {kBatch, kHeads, 4, kTokens}),
             v = g.input("v", {kBatch, kHeads, 12, kTokens});
  const Name weights = g.op("Softmax", {g.op("MatMul", {g.permute(q, {0, 1, 3, 2}), k})});
  const CompiledModel model(g.finish({g.op("MatMul", {v, g.permute(weights, {0, 1, 3, 2})})}));
  EXPECT_EQ(std::ranges::count(kinds_of(model), 'A'), 1) << kinds_of(model);
  EXPECT_TRUE(model.matches_literal(100));
}

TEST(Transformer, ABiasByLineAndColumnIsNeverStored) {
  constexpr int64_t kLines = 9, kColumns = 8, kKeys = kLines * kColumns;
  for (const bool adds_in_turn : {false, true}) {
    BlockBuilder g(Spelling::Packed, false);
    const auto operand = [&](const Name& name) { return g.input(name, {kBatch, kKeys, kHead}); };
    const auto square = [&](const Name& x) { return g.reshape(x, {kBatch, kKeys, kKeys}); };
    const auto add = [&](const Name& a, const Name& b) { return g.op("Add", {a, b}); };
    const Name by_column = g.input("by_column", {kBatch, kLines, kColumns, 1, kColumns}),
               by_line = g.input("by_line", {kBatch, kLines, kColumns, kLines, 1}),
               scores = g.op("MatMul", {operand("q"), g.permute(operand("k"), {0, 2, 1})});
    const Shape grid{kBatch, kLines, kColumns, kLines, kColumns};
    const Name biased = adds_in_turn ? square(add(add(g.reshape(scores, grid), by_line), by_column))
                                     : add(scores, square(add(by_column, by_line)));
    const CompiledModel model(g.finish({g.op("MatMul", {g.op("Softmax", {biased}), operand("v")})}));
    EXPECT_EQ(std::ranges::count(kinds_of(model), 'A'), 1);
    for (const ir::Value& value : model.plan().program.values)
      EXPECT_LT(value.rows() * value.channels(), kBatch * kKeys * kKeys) << value.name;
    EXPECT_TRUE(model.matches_literal(100));
  }
}

TEST(Transformer, AttentionIsFusedWithAFactorForEachHeadButNotForEachKey) {
  for (const Shape& shape : {Shape{kHeads, 1, 1}, Shape{kHeads, 1, kTokens}}) {
    BlockBuilder g(Spelling::Packed, false);
    const auto operand = [&](const Name& name) { return g.input(name, {kBatch, kHeads, kTokens, kHead}); };
    const Name scores = g.op("MatMul", {operand("q"), g.permute(operand("k"), {0, 1, 3, 2})});
    const Name biased =
        g.op("Add", {g.op("Mul", {scores, g.noise(shape)}), g.noise({kHeads, kTokens, kTokens})});
    const CompiledModel model(g.finish({g.op("MatMul", {g.op("Softmax", {biased}), operand("v")})}));
    EXPECT_EQ(std::ranges::count(kinds_of(model), 'A'), shape.back() == 1 ? 1 : 0) << kinds_of(model);
    EXPECT_TRUE(model.matches_literal(100));
  }
}

TEST(Transformer, ABatchNormOfFlattenedTokensIsInTheProductsEpilogue) {
  BlockBuilder g(Spelling::Packed, true);
  const Name x = g.input("x", {kBatch, kTokens, kWidth});
  const Name rows = g.op("Flatten", {g.linear(x, kWidth, 24)}, {{"axis", int64_t{2}}});
  const Name norm = g.op("BatchNormalization", {rows, g.noise({24}), g.noise({24}), g.noise({24}),
                                                g.constant(make_vector(std::vector(24, 0.7f)))});
  const CompiledModel model(g.finish({g.op("Relu", {g.reshape(norm, {kBatch, kTokens, 24})})}));
  EXPECT_TRUE(kinds_of(model).ends_with('C')) << kinds_of(model);
  EXPECT_TRUE(model.matches_literal(100));
}

TEST(Transformer, AFunctionThatOnlyLooksLikeGeluIsLeftAlone) {
  for (const Spelling spelling : {Spelling::Separate, Spelling::Packed}) {
    BlockBuilder g(spelling, false);
    EXPECT_TRUE(CompiledModel(g.finish({g.gelu(g.input("x", {4, kWidth}), 0.501f)})).matches_literal(100));
  }
}

TEST(Transformer, TokensAreJoinedEmbeddedAndPooledWithoutFallbacks) {
  BlockBuilder g(Spelling::Packed, false);
  const Name joined = g.op("Concat", {g.noise({kBatch, 1, kWidth}), g.input("x", {kBatch, 4, kWidth})},
                           {{"axis", int64_t{1}}});
  const Name tokens = g.op("Add", {joined, g.noise({1, 5, kWidth})});
  const CompiledModel model(
      g.finish({g.op("Gather", {tokens, g.constant(make_scalar(int64_t{0}))}, {{"axis", int64_t{1}}}),
                g.op("ReduceMean", {tokens}, {{"axes", Shape{1}}, {"keepdims", int64_t{0}}})}));
  EXPECT_EQ(kinds_of(model), "RMP");
  EXPECT_TRUE(model.matches_literal(100));
}

TEST(Transformer, APatchEmbeddingIsARegionAndAProduct) {
  BlockBuilder g(Spelling::Packed, true);
  const Name weights =
      g.op("DequantizeLinear",
           {g.constant(random_tensor(g.random, {kWidth, 3, 8, 8}, DType::Int8)), g.scalar(0.002f)});
  const Name image = g.op("Conv", {g.qdq(g.input("x", {kBatch, 3, 16, 24})), weights, g.noise({kWidth})},
                          {{"strides", Shape{8, 8}}});
  const CompiledModel model(g.finish({g.norm(g.permute(g.reshape(image, {kBatch, kWidth, 6}), {0, 2, 1}))}));
  EXPECT_EQ(kinds_of(model), "RCN");
  EXPECT_TRUE(model.matches_literal(100));
}

TEST(Norms, OnAnyAxisAreOnePass) {
  for (const int64_t axis : {0, 1, 2, 3}) {
    for (const bool is_centred : {false, true}) {
      BlockBuilder g(Spelling::Packed, false);
      const Attributes along{{"axes", Shape{axis}}};
      Name x = g.input("x", {16, 12, 40, 24});
      if (is_centred) x = g.op("Sub", {x, g.op("ReduceMean", {x}, along)});
      const Name variance = g.op("ReduceMean", {g.op("Pow", {x, g.scalar(2)})}, along);
      const CompiledModel model(
          g.finish({g.op("Div", {x, g.op("Sqrt", {g.op("Add", {variance, g.scalar(1e-6f)})})})}));
      EXPECT_EQ(kinds_of(model), axis == 3 ? "N" : "R") << axis;
      EXPECT_TRUE(model.matches_literal(100));
    }
  }
}

TEST(Products, OfASoftmaxWithItsOwnTransposeAreLeftAsTheyAre) {
  BlockBuilder g(Spelling::Packed, false);
  const Name weights = g.op("Softmax", {g.input("x", {kBatch, kTokens, kHead})});
  const CompiledModel model(g.finish({g.op("MatMul", {weights, g.permute(weights, {0, 2, 1})})}));
  EXPECT_TRUE(model.matches_literal(100));
}

TEST(Moves, EachIsACopyInEitherLayoutAndType) {
  for (int move = 0; move < 11; ++move) {
    for (int form = 0; form < 3; ++form) {
      BlockBuilder g(Spelling::Packed, false);
      Name x = g.input("x", {2, 12, 4, 6});
      if (form > 0) x = g.op("MaxPool", {form == 2 ? g.qdq(x) : x}, {{"kernel_shape", Shape{1, 1}}});
      const Name pads = g.integers({0, 1, 2, -1, 0, 2, 1, 3});
      const Name moved = std::array{
          g.permute(x, {3, 0, 2, 1}),
          g.slice(g.slice(x, 1, 9, 0, -2), 3, 1, 5),
          g.op("Gather", {x, g.constant(make_tensor<int64_t>({2, 2}, {3, -1, 0, 0}))},
               {{"axis", int64_t{2}}}),
          g.op_with_outputs(2, "Split", {x, g.integers({5, 7})}, {{"axis", int64_t{1}}})[1],
          g.op("Concat", {x, g.slice(x, 2, 1, 2), x}, {{"axis", int64_t{2}}}),
          g.op("Pad", {x, pads, g.scalar(1.5f)}),
          g.op("Pad", {x, pads}, {{"mode", Name("reflect")}}),
          g.op("DepthToSpace", {x}, {{"blocksize", int64_t{2}}, {"mode", Name(form == 1 ? "CRD" : "DCR")}}),
          g.op("SpaceToDepth", {x}, {{"blocksize", int64_t{2}}}),
          g.op("Resize", {x, "", g.constant(make_vector<float>({1, 1, 2, 1.5f}))}),
          g.op("Tile", {x, g.integers({1, 2, 1, 3})})}[move];
      const CompiledModel model(g.finish({moved}));
      EXPECT_EQ(kinds_of(model).find('?'), Name::npos) << "move " << move << ": " << kinds_of(model);
      EXPECT_TRUE(model.matches_literal(120)) << "move " << move << ", form " << form;
    }
  }
}

// Odd seeds exchange two of the indices, which then fill no box in order.
TEST(Moves, AnAssignmentToASliceIsNoScatter) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    NetBuilder g(seed);
    const Shape shape{2, 5, 3, 4};
    const int64_t depth = g.random.integer(1, 4);
    Shape filled = shape;
    std::vector<Shape> positions(1);
    for (int64_t axis = 0; axis < depth; ++axis) {
      filled[axis] = seed < 4 ? shape[axis] : g.random.integer(1, shape[axis]);
      int64_t first = g.random.integer(0, shape[axis] - filled[axis]);
      first -= g.random.integer(0, 1) * shape[axis];
      for (const Shape& outer : std::exchange(positions, {})) {
        for (int64_t i = 0; i < filled[axis]; ++i) positions.emplace_back(outer).push_back(first + i);
      }
    }
    const bool is_box = seed % 2 == 0 || positions.size() == 1;
    if (!is_box) std::swap(positions[positions.size() / 2 - 1], positions[positions.size() / 2]);
    Shape indices, index_shape(filled.begin(), filled.begin() + depth);
    for (const Shape& position : positions) indices.insert(indices.end(), position.begin(), position.end());
    index_shape.push_back(depth);
    const Name assigned = g.op(
        "ScatterND",
        {g.input("x", shape), g.constant(make_vector(indices).reshaped(index_shape)), g.input("y", filled)});
    const CompiledModel model(g.finish({seed % 4 < 2 ? assigned : g.op("Neg", {assigned})}));
    EXPECT_EQ(kinds_of(model).find('?') == Name::npos, is_box) << "seed " << seed << ": " << kinds_of(model);
    EXPECT_TRUE(model.matches_literal(120)) << "seed " << seed;
  }
}

// With the ranges exchanged, it assigns the transpose.
TEST(Moves, TheIndicesOfALargeAssignmentAreNeverSpelledOut) {
  for (const bool is_box : {true, false}) {
    NetBuilder g(1);
    Shape positions(150);
    std::iota(positions.begin(), positions.end(), 1);
    const auto coordinate = [&](const Shape& shape) {
      const Name grid =
          g.op("Expand", {g.constant(make_vector(positions).reshaped(shape)), g.integers({150, 150})});
      return g.op("Unsqueeze", {grid, g.integers({-1})});
    };
    const Name down = coordinate({150, 1}), across = coordinate({150});
    const Name indices =
        g.op("Concat", {is_box ? down : across, is_box ? across : down}, {{"axis", int64_t{-1}}});
    Graph graph =
        g.finish({g.op("ScatterND", {g.input("x", {151, 153}), indices, g.input("y", {150, 150})})});
    const CompiledModel model(graph);
    EXPECT_EQ(kinds_of(model).find('?') == Name::npos, is_box) << kinds_of(model);
    EXPECT_TRUE(model.matches_literal(120));
    passes::simplify(graph);
    EXPECT_EQ(std::ranges::count(graph.nodes, "Expand", &Node::op), is_box ? 2 : 0);
  }
}

}  // namespace octavo::test
