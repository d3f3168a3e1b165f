#include "passes/journal.h"

#include "compiler/compiled_model.h"
#include "compiler/model_compiler.h"
#include "compiler/rewrite_for_shapes.h"
#include "graph/equal.h"
#include "ops/weight_memo.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::test {
namespace {

class DynamicNet : public NetBuilder {
 public:
  DynamicNet() : NetBuilder(3) {}

  std::string size_of(const std::string& x, int64_t axis) {
    return op("Gather", {op("Shape", {x}), integers({axis})});
  }
  std::string joined(std::vector<std::string> parts, int64_t axis = 0) {
    return op("Concat", std::move(parts), {{"axis", axis}});
  }

  std::string projection(const std::string& x) {
    const auto weights =
        op("DequantizeLinear", {constant(random_tensor(random, {16, 16}, DType::Int8)), scalar(0.003f)});
    return op("Add", {op("MatMul", {x, weights}), constant(random_tensor(random, {16}))});
  }

  // Positions, and two heads of attention whose shapes are worked out as exporters do it.
  Graph encoder() {
    const auto tokens = input("x", {kDynamic, kDynamic, 16});
    const auto table = constant(random_tensor(random, {200, 16}));
    const auto x =
        qdq(op("Add", {tokens, op("Slice", {table, integers({0}), size_of(tokens, 1), integers({0})})}));
    const auto heads = [&](const Shape& order) {
      const auto y = projection(x);
      return op("Transpose", {op("Reshape", {y, joined({size_of(y, 0), size_of(y, 1), integers({2, 8})})})},
                {{"perm", order}});
    };
    const auto query = heads({0, 2, 1, 3}), key = heads({0, 2, 3, 1}), value = heads({0, 2, 1, 3});
    const auto mixed = op("MatMul", {op("Softmax", {op("MatMul", {query, key})}), value});
    const auto rows =
        op("Reshape", {op("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}}), op("Shape", {tokens})});
    return compiler::prepare(
        finish({projection(qdq(op("Mul", {rows, constant(random_tensor(random, {16}))})))}));
  }

  // Padding to fold, and a Q to take up through a Concat and a Resize.
  Graph pyramid() {
    const auto image = input("x", {kDynamic, 16, kDynamic, kDynamic});
    const auto fine = conv(qdq(op("Pad", {image, integers({0, 0, 1, 1, 0, 0, 1, 1})})), 16, 16, 3, 0);
    const auto coarse = op("MaxPool", {fine}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}});
    const auto enlarged = op("Resize", {conv(qdq(coarse), 16, 16, 1, 0), "",
                                        constant(make_vector(std::vector{1.0f, 1.0f, 2.0f, 2.0f}))});
    return compiler::prepare(
        finish({conv(qdq(op("Mul", {joined({fine, enlarged}, 1), per_channel(32)})), 32, 16, 1, 0)}));
  }

  // Two strided convolutions. TensorFlow's padding is worked out from the size, and PyTorch's is fixed.
  Graph strided(bool pads_as_tensorflow) {
    std::string x = input("x", {1, 16, kDynamic, kDynamic});
    for (int layer = 0; layer < 2; ++layer) {
      const auto odd = [&](int64_t axis) { return op("Mod", {size_of(x, axis), integers({2})}); };
      const auto pads = pads_as_tensorflow
                            ? joined({integers({0, 0}), odd(2), odd(3), integers({0, 0, 1, 1})})
                            : integers({0, 0, 1, 1, 0, 0, 1, 1});
      const auto weights = op("DequantizeLinear",
                              {constant(random_tensor(random, {16, 16, 3, 3}, DType::Int8)), scalar(0.003f)});
      x = op("Conv", {qdq(op("Pad", {x, pads})), weights}, {{"strides", Shape{2, 2}}});
    }
    return compiler::prepare(finish({x}));
  }

  // It turns once for each token.
  Graph loop() {
    const auto x = input("x", {kDynamic, kDynamic});
    GraphBuilder body;
    body.input("turn", {}, DType::Int64);
    const auto goes_on = body.op("Identity", {body.input("go", {}, DType::Bool)}, {}, "goes_on");
    const auto next = body.op("Tanh", {body.input("state", {kDynamic, kDynamic})}, {}, "next");
    const auto turns = op("Squeeze", {size_of(x, 1)});
    return compiler::prepare(finish({op(
        "Loop", {turns, "", x}, {{"body", std::make_shared<const Graph>(body.finish({goes_on, next}))}})}));
  }
};

// How many of the shapes a journal of the first one serves. Each must then give what rewriting afresh gives.
int replays_among(const Graph& model, const std::vector<Shape>& shapes) {
  const compiler::TensorNames kept;
  passes::Journal journal([&] { return compiler::rewrite_for_shapes(model, {{"x", shapes[0]}}, kept); });
  int count = 0;
  for (const Shape& shape : shapes) {
    if (!journal.replay({{"x", shape}})) continue;
    ++count;
    const Graph afresh = compiler::rewrite_for_shapes(model, {{"x", shape}});
    EXPECT_TRUE(are_equal(journal.graph(), afresh)) << format_shape(shape);
    for (const auto& [name, type] : ops::infer_types(afresh))
      EXPECT_EQ(journal.types().at(name).shape, type.shape) << name << " at " << format_shape(shape);
  }
  return count;
}

}  // namespace

TEST(Journal, GivesTheGraphThatRewritingAfreshGives) {
  EXPECT_EQ(replays_among(DynamicNet().encoder(), {{3, 21, 16}, {5, 150, 16}, {2, 3, 16}, {3, 21, 16}}), 4);
  EXPECT_EQ(replays_among(DynamicNet().pyramid(), {{2, 16, 10, 12}, {3, 16, 40, 6}, {2, 16, 16, 16}}), 3);
}

// Sizes of 1, and sizes that happen to equal others, change what is rewritten.
TEST(Journal, NeverServesAShapeThatIsRewrittenOtherwise) {
  const Graph model = DynamicNet().encoder();
  std::vector<Shape> shapes;
  for (const int64_t batch : {1, 2, 8, 16}) {
    for (const int64_t length : {1, 2, 8, 16, 70}) shapes.push_back({batch, length, 16});
  }
  for (size_t first = 0; first < shapes.size(); first += 3) {
    std::vector<Shape> order = shapes;
    std::swap(order[0], order[first]);
    EXPECT_LT(replays_among(model, order), std::ssize(shapes));
  }
}

TEST(Journal, OutlivesShapesThatTheModelRefuses) {
  EXPECT_EQ(replays_among(
                DynamicNet().pyramid(),
                {{2, 16, 10, 12}, {2, 16, 11, 12}, {0, 16, 4, 4}, {2, 16, 1 << 20, 1 << 20}, {3, 16, 4, 8}}),
            2);
}

TEST(Journal, DoesNotServeAnotherScale) {
  DynamicNet g;
  const auto x = g.input("x", {kDynamic, 4});
  const auto scale = g.op("Cast", {g.op("Size", {x})}, {{"to", int64_t{1}}});
  const Graph model = g.finish({g.op("DequantizeLinear", {g.op("QuantizeLinear", {x, scale}), scale})});
  EXPECT_EQ(replays_among(model, {{2, 4}, {3, 4}, {2, 4}}), 2);
}

TEST(Journal, ServesOddAndEvenSizesOfAPaddedStride) {
  const std::vector<Shape> shapes{{1, 16, 20, 20}, {1, 16, 21, 20}, {1, 16, 22, 23}, {1, 16, 25, 27}};
  for (const bool as_tensorflow : {true, false}) {
    const Graph model = DynamicNet().strided(as_tensorflow);
    EXPECT_EQ(replays_among(model, shapes), 4);
    for (const Shape& shape : shapes) {
      const ir::Program program = compiler::compile(model, {{"x", shape}}).program;
      const auto first = std::ranges::find_if(
          program.layers, [](const ir::Layer& layer) { return layer.as<ir::ConvLayer>() != nullptr; });
      const ops::Window& rows = first->as<ir::ConvLayer>()->geometry.height;
      EXPECT_EQ(rows.input, shape[2]);
      EXPECT_EQ(rows.pad_begin, as_tensorflow ? shape[2] % 2 : 1);
    }
  }
}

TEST(Journal, ServesAnUnrolledLoopOnlyForAsManyTurns) {
  EXPECT_EQ(replays_among(DynamicNet().loop(), {{2, 3}, {2, 4}, {5, 3}, {5, 2}}), 2);
}

TEST(ModelCompiler, RewritesOnceForEachKindOfShapeAndSharesMergedWeights) {
  const Graph model = DynamicNet().encoder();
  const compiler::TensorNames kept;
  compiler::ModelCompiler once(model, kept, {}, true);
  ops::WeightMemo memo;
  const Scoped<ops::WeightMemo*> remembering(&memo);
  std::set<const std::byte*> weights;
  for (int64_t length = 20; length < 40; ++length) {
    const NamedShapes shapes{{"x", {1 + length % 4, length, 16}}};
    const ir::Program bound = once.compile(shapes).program, afresh = compiler::compile(model, shapes).program;
    ASSERT_EQ(bound.layers.size(), afresh.layers.size());
    for (size_t i = 0; i < bound.layers.size(); ++i) {
      EXPECT_EQ(signature(bound, bound.layers[i]), signature(afresh, afresh.layers[i]));
      if (const auto* product = bound.layers[i].as<ir::ConvLayer>())
        weights.insert(product->weights.tensor.bytes().data());
    }
  }
  EXPECT_EQ(once.rewrite_count(), 2);
  EXPECT_EQ(weights.size(), 2);
  EXPECT_TRUE(refuses([&] { once.compile({{"x", {2, 201, 16}}}); }, {"Add"}));
}

TEST(WeightMemo, DropsWhatIsNoLongerAskedFor) {
  ops::WeightMemo memo;
  const Scoped<ops::WeightMemo*> remembering(&memo);
  const Tensor weights(DType::Float32, {4}), passing(DType::Float32, {4});
  int made = 0;
  const auto ask = [&](const Tensor& of) {
    return *ops::remembered("count", 0, {&of, 1}, [&] { return ++made; });
  };
  EXPECT_EQ(ask(passing), 1);
  for (int plan = 0; plan < 100; ++plan, memo.age()) EXPECT_EQ(ask(weights), 2);
  EXPECT_EQ(ask(passing), 3);
}

}  // namespace octavo::test
