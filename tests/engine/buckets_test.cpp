#include <cmath>

#include "engine/context.h"
#include "engine/shape_ladder.h"
#include "ops/element_type.h"
#include "support/checks.h"
#include "support/graph_builder.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::test {
namespace {

using namespace engine;

constexpr int64_t kTokenWidth = 32, kMostTokens = 24, kVocabulary = 50;

// How the keys are masked, as one exporter or another writes it.
enum class KeyMask { None, Added, Filled, GatheredFlat };

// An encoder of one layer, over [batch, length] token numbers.
class TextModel {
 public:
  explicit TextModel(KeyMask form) {
    const auto positions = g.op("Slice", {g.constant(random_tensor(random_, {1, kMostTokens, kTokenWidth})),
                                          g.integers({0}), size(1), g.integers({1})});
    const auto table = g.constant(random_tensor(random_, {kVocabulary, kTokenWidth}));
    const auto x = g.op("Add", {g.op("Gather", {table, ids}), positions});
    const auto heads = [&](Shape order) {
      return g.op("Transpose", {g.op("Reshape", {linear(x), shape_with({-1, 16})})}, {{"perm", order}});
    };
    const auto scores =
        g.op("Div", {g.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), g.scalar(4)});
    const auto mixed = g.op("MatMul", {g.op("Softmax", {masked(scores, form)}), heads({0, 2, 1, 3})});
    joined = g.op("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}});
    tokens = g.op("LayerNormalization", {g.op("Add", {g.op("Reshape", {joined, shape_with({-1})}), x}),
                                         g.constant(random_tensor(random_, {kTokenWidth}))});
  }

  std::string number(int64_t value) { return g.constant(make_scalar(value)); }
  std::string size(int64_t axis) { return g.op("Gather", {g.op("Shape", {ids}), g.integers({axis})}); }
  std::string to(DType type, const std::string& x) {
    return g.op("Cast", {x}, {{"to", ops::onnx_code_of(type)}});
  }
  std::string reduce(const std::string& op, Shape axes) {
    return g.op(op, {tokens}, {{"axes", std::move(axes)}, {"keepdims", int64_t{0}}});
  }

  GraphBuilder g{17};
  std::string ids = g.input("ids", {kDynamic, kDynamic}, DType::Int64),
              mask = g.input("mask", {kDynamic, kDynamic}, DType::Int64), joined, tokens;

 private:
  std::string shape_with(const Shape& rest) {
    return g.op("Concat", {size(0), size(1), g.integers(rest)}, {{"axis", int64_t{0}}});
  }

  std::string linear(const std::string& x) {
    const auto weights = g.constant(random_tensor(random_, {kTokenWidth, kTokenWidth}, DType::Int8));
    return g.op("MatMul",
                {g.quantize_dequantize(x, 0.03f), g.op("DequantizeLinear", {weights, g.scalar(0.002f)})});
  }

  std::string masked(const std::string& scores, KeyMask form) {
    if (form == KeyMask::None) return scores;
    auto keys = g.op("Unsqueeze", {mask, g.integers({1, 2})});
    if (form == KeyMask::Filled) return g.op("Where", {to(DType::Bool, keys), scores, g.scalar(-1e9f)});
    if (form == KeyMask::GatheredFlat) {
      const auto count = [&](int64_t axis) {
        return g.op("Range", {number(0), g.op("Squeeze", {size(axis)}), number(1)});
      };
      const auto start = g.op("Mul", {g.op("Unsqueeze", {count(0), g.integers({1, 2, 3})}), size(1)});
      keys = g.op("Gather", {g.op("Reshape", {mask, g.integers({-1})}), g.op("Add", {start, count(1)})});
    }
    return g.op("Add", {scores, g.op("Where", {to(DType::Bool, keys), g.scalar(0), g.scalar(-1e9f)})});
  }

  Random random_{1};
};

NamedShapes text_shapes(int64_t batch, int64_t length) {
  return {{"ids", {batch, length}}, {"mask", {batch, length}}};
}

NamedTensors text_of(int64_t batch, int64_t length) {
  Random random(batch * 100 + length);
  Shape ids(batch * length), mask(ids.size());
  for (int64_t& id : ids) id = random.integer(0, kVocabulary - 1);
  for (int64_t& is_real : mask) is_real = random.integer(0, 3) > 0;
  return {{"ids", make_tensor({batch, length}, ids)}, {"mask", make_tensor({batch, length}, mask)}};
}

EngineOptions text_options() {
  return {.range = ShapeRange{text_shapes(1, 1), text_shapes(2, 8), text_shapes(6, kMostTokens)}};
}

// Two buckets for the whole range, so that nearly every shape is padded along both axes.
Buckets coarse_buckets(const Graph& graph, Device& device) {
  const auto inputs = symbols_of(graph.inputs, *text_options().range);
  const auto model = compiler::padding::pad_model(compiler::prepare(graph), inputs);
  const std::vector<SymbolBox> boxes{{{1, 1}, {5, 9}}, {{1, 10}, {5, kMostTokens}}};
  std::vector<Buckets::PlanPointer> plans;
  for (const SymbolBox& box : boxes) {
    compiler::Compiled compiled =
        compiler::compile(model.graph, model.shapes_at(inputs, box.high), model.kept);
    model.check(compiled.program);
    for (ir::Layer& layer : compiled.program.layers) {
      if (auto* attention = std::get_if<ir::AttentionLayer>(&layer.work)) attention->allows_half = true;
    }
    plans.push_back(compiler::make_plan(std::move(compiled), device.primary, device.fallback, {}));
  }
  return {graph, inputs, model, boxes, plans};
}

void expect_close_results(const NamedTensors& found, const NamedTensors& expected) {
  ASSERT_EQ(found.size(), expected.size());
  for (const auto& [name, tensor] : expected)
    EXPECT_TRUE(close(cast(found.at(name), DType::Float32), cast(tensor, DType::Float32))) << name;
}

NamedTensors run_in_bucket(const Buckets& buckets, runtime::Executor& executor, const Graph& graph,
                           const NamedTensors& inputs) {
  NamedShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  const Buckets::Call call = buckets.find(shapes).value();
  NamedTensors outputs;
  for (const Port& port : graph.outputs)
    outputs[port.name] = Tensor(port.type, buckets.output_shapes(call).at(port.name));
  executor.select(call.plan);
  buckets.upload(call, inputs, Buckets::Inputs::Ready, executor);
  executor.enqueue();
  buckets.download(outputs, executor);
  return outputs;
}

void expect_padding_changes_nothing(const Graph& graph) {
  const auto device = open_device({"reference"});
  const Buckets buckets = coarse_buckets(graph, *device);
  runtime::Executor executor(device->primary.backend);
  Context exact(std::make_shared<Engine>(graph, device));
  for (const auto& [batch, length] : {std::pair{5, 24}, {1, 1}, {3, 7}, {2, 10}, {4, 9}, {5, 17}, {1, 23}}) {
    SCOPED_TRACE(format_shape(Shape{batch, length}));
    const NamedTensors inputs = text_of(batch, length);
    expect_close_results(run_in_bucket(buckets, executor, graph, inputs), exact.run(inputs));
  }
}

// Of the text model, if it returns what `result` makes.
void expect_refusal(std::string_view reason, const std::function<std::string(TextModel&)>& result) {
  TextModel model(KeyMask::Added);
  const Graph graph = model.g.finish({result(model)});
  EXPECT_TRUE(refuses([&] { coarse_buckets(graph, *open_device({"reference"})); }, {reason}));
}

// A quantized backbone with a stride of 16, behind which any operator may come.
class Backbone {
 public:
  explicit Backbone(const Attributes& pool) {
    features = g.op("MaxPool", {convolve(picture, 3, 7, 2)}, pool);
    features = g.op("Add", {convolve(features, 8, 3, 2), convolve(features, 8, 1, 2)});
    const auto weights = g.constant(random_tensor(random_, {8, 8, 3, 3}));
    early = g.op("Conv", {features, weights}, {{"pads", Shape(4, 2)}, {"dilations", Shape{2, 2}}});
    features = convolve(convolve(early, 8, 3, 2), 8, 3, 1);
  }

  static Attributes pool_of(int64_t kernel, int64_t pad) {
    return {{"kernel_shape", Shape{kernel, kernel}}, {"strides", Shape{2, 2}}, {"pads", Shape(4, pad)}};
  }

  // With a mask of ones that is shrunk from the picture's size, as DETR has.
  Graph finish() {
    const auto size = g.op("Shape", {picture});
    const auto ones = g.op("ConstantOfShape", {size}, {{"value", make_vector<float>({1})}});
    const auto mask = g.op("Resize", {ones, "", "", g.op("Shape", {features})});
    const auto rows = g.op("CumSum", {mask, g.constant(make_scalar<int64_t>(2))});
    return g.finish({features, g.op("Softmax", {g.op("Flatten", {g.op("Add", {features, rows})})})});
  }

  GraphBuilder g{17};
  std::string picture = g.input("x", {1, 3, kDynamic, kDynamic}), early, features;

 private:
  std::string convolve(const std::string& x, int64_t channels, int64_t kernel, int64_t stride) {
    const auto weights = g.constant(random_tensor(random_, {8, channels, kernel, kernel}, DType::Int8));
    const float scale = 0.02f / static_cast<float>(kernel * channels);
    return g.op("Conv",
                {g.quantize_dequantize(x, 0.02f), g.op("DequantizeLinear", {weights, g.scalar(scale)}),
                 g.constant(random_tensor(random_, {8}))},
                {{"pads", Shape(4, kernel / 2)}, {"strides", Shape{stride, stride}}});
  }

  Random random_{1};
};

NamedShapes picture_shapes(int64_t height, int64_t width) { return {{"x", {1, 3, height, width}}}; }

compiler::padding::SymbolicInputs picture_symbols(const Graph& graph) {
  return symbols_of(graph.inputs,
                    {picture_shapes(10, 150), picture_shapes(16, 160), picture_shapes(150, 170)});
}

}  // namespace

TEST(Padding, StaysOutOfWindowsUntilTheCellsFixTheSizes) {
  const Graph graph = Backbone(Backbone::pool_of(3, 1)).finish();
  auto inputs = picture_symbols(graph);
  const auto model = compiler::padding::pad_model_in_cells(compiler::prepare(graph), inputs);
  ASSERT_EQ(inputs.cell, 16);
  const auto boxes = cut_into_boxes({inputs.least(), inputs.most()}, 1, 1, 128, inputs.cell);
  ASSERT_EQ(boxes.size(), 10 * 2);

  for (const char* name : {"reference", "cpu"}) {
    const auto device = open_device({name});
    compiler::ModelCompiler padded(model.graph, model.kept);
    std::vector<Buckets::PlanPointer> plans;
    plans.reserve(boxes.size());
    for (const SymbolBox& box : boxes) {
      plans.push_back(compiler::make_plan(padded.compile(model.shapes_at(inputs, box.high)), device->primary,
                                          device->fallback, {}));
    }
    const Buckets buckets(graph, inputs, model, boxes, plans);
    runtime::Executor executor(device->primary.backend);
    Context exact(std::make_shared<Engine>(graph, device));
    Random random(0);
    for (int64_t i = 0; i <= 20; ++i) {
      const NamedShapes shapes = picture_shapes(i < 20 ? 10 + 3 * i : 149, 170 - i);
      SCOPED_TRACE(format_named_shapes(shapes));
      const NamedTensors given{{"x", random_tensor(random, shapes.at("x"))}};
      expect_close_results(run_in_bucket(buckets, executor, graph, given), exact.run(given));
    }
  }
}

TEST(Padding, IsRefusedWhereWindowsOrCellsCouldShowIt) {
  const auto is_refused = [](const Graph& graph, std::string_view reason) {
    auto inputs = picture_symbols(graph);
    return refuses([&] { compiler::padding::pad_model_in_cells(compiler::prepare(graph), inputs); },
                   {reason});
  };
  EXPECT_TRUE(is_refused(Backbone(Backbone::pool_of(2, 0)).finish(), "padded by their own reach"));
  Backbone strided(Backbone::pool_of(3, 1)), mixed = strided, resized = strided;
  EXPECT_TRUE(is_refused(strided.g.finish({strided.early}), "merged or strided"));
  const auto peak = mixed.g.op("ReduceMax", {mixed.g.op("GlobalAveragePool", {mixed.features})});
  EXPECT_TRUE(is_refused(mixed.g.finish({mixed.g.op("Add", {mixed.picture, peak})}), "what the cells fix"));
  const auto shrunk =
      resized.g.op("Resize", {resized.early, "", "", resized.g.op("Shape", {resized.features})});
  EXPECT_TRUE(is_refused(resized.g.finish({shrunk}), "along a padded axis"));
}

TEST(Padding, LeavesTokensAsTheyAreUnderAnyMask) {
  for (const KeyMask form : {KeyMask::None, KeyMask::Added, KeyMask::Filled, KeyMask::GatheredFlat}) {
    SCOPED_TRACE(static_cast<int>(form));
    const TextModel model(form);
    expect_padding_changes_nothing(model.g.finish({model.tokens}));
  }
}

TEST(Padding, StaysOutOfReductionsAndIndices) {
  TextModel model(KeyMask::Added);
  GraphBuilder& g = model.g;
  // Repeating a sequence's last token takes this count past the end of the table.
  const auto count = g.op("CumSum", {model.mask, model.number(1)});
  const auto rest = g.op("Sub", {g.op("ReduceSum", {model.mask, g.integers({1})}), count});
  const auto looked_up =
      g.op("Gather", {g.constant(make_vector(std::vector<float>(kMostTokens + 1, 2))),
                      g.op("Where", {g.op("Less", {rest, model.number(0)}), model.number(99), rest})});
  expect_padding_changes_nothing(g.finish({
      model.reduce("ReduceMean", {1}),
      model.reduce("ReduceMax", {0, 1}),
      model.reduce("ReduceL2", {0}),
      g.op("Softmax", {model.tokens}, {{"axis", int64_t{1}}}),
      g.op("Gather", {model.tokens, model.number(0)}, {{"axis", int64_t{1}}}),
      g.op("Transpose", {model.tokens}),
      looked_up,
      model.ids,
  }));
}

TEST(Padding, IsRefusedWhereItCouldReachTheResults) {
  const Attributes along_length{{"axis", int64_t{1}}};
  expect_refusal("may point into the padding",
                 [&](TextModel& m) { return m.g.op("Gather", {m.tokens, m.number(-1)}, along_length); });
  expect_refusal("a size that padding changes",
                 [](TextModel& m) { return m.g.op("Div", {m.tokens, m.to(DType::Float32, m.size(1))}); });
  expect_refusal("a size that padding changes",
                 [](TextModel& m) { return m.g.op("Add", {m.ids, m.size(1)}); });
  expect_refusal("holds sizes", [](TextModel& m) { return m.size(1); });
  expect_refusal("were merged", [](TextModel& m) { return m.g.op("Reshape", {m.ids, m.g.integers({-1})}); });
  expect_refusal("along a padded axis",
                 [&](TextModel& m) { return m.g.op("Concat", {m.ids, m.ids}, along_length); });
  expect_refusal("along a padded axis", [](TextModel& m) {
    return m.g.op("CumSum", {m.ids, m.number(1)}, {{"reverse", int64_t{1}}});
  });
  expect_refusal("along a padded axis", [](TextModel& m) {
    return m.g.op("MatMul", {m.g.op("Transpose", {m.tokens}, {{"perm", Shape{0, 2, 1}}}), m.tokens});
  });
  expect_refusal("no part of a fused attention", [](TextModel& m) {
    const auto columns = m.g.op("Transpose", {m.tokens}, {{"perm", Shape{0, 2, 1}}});
    return m.g.op("MatMul", {m.g.op("Softmax", {columns}), m.tokens});
  });
  expect_refusal("starts or ends", [](TextModel& m) {
    return m.g.op("Slice", {m.ids, m.g.integers({0}), m.g.integers({4}), m.g.integers({1})});
  });
  expect_refusal("cuts through", [](TextModel& m) {
    return m.g.op("Reshape", {m.ids, m.g.op("Concat", {m.size(1), m.size(0)}, {{"axis", int64_t{0}}})});
  });
  expect_refusal("depends on the data", [](TextModel& m) { return m.g.op("NonZero", {m.ids}); });
}

TEST(Padding, IsRefusedWhereItsNansWouldPassAMask) {
  const Attributes along_length{{"axis", int64_t{1}}};
  // It is 0 in the padding, and nowhere else.
  const auto shares = [&](TextModel& m) { return m.g.op("Softmax", {m.tokens}, along_length); };
  // It is negative in the padding, and nowhere else.
  const auto tokens_left = [](TextModel& m) {
    const auto ones = m.g.op("Exp", {m.g.op("Sub", {m.tokens, m.tokens})});
    return m.g.op("Sub",
                  {m.g.op("ReduceSum", {ones, m.g.integers({1})}), m.g.op("CumSum", {ones, m.number(1)})});
  };
  expect_refusal("may not be finite", [&](TextModel& m) {
    return m.g.op("Softmax", {m.g.op("Div", {m.tokens, shares(m)})}, along_length);
  });
  expect_refusal("may not be finite", [&](TextModel& m) {
    return m.g.op("Softmax", {m.g.op("Sqrt", {tokens_left(m)})}, along_length);
  });
  expect_refusal("may not be finite", [&](TextModel& m) {
    const auto columns = m.g.op("Transpose", {m.tokens}, {{"perm", Shape{0, 2, 1}}});
    const auto weights = m.g.op("Softmax", {m.g.op("MatMul", {m.tokens, columns})});
    return m.g.op("MatMul", {weights, m.g.op("LogSoftmax", {m.tokens}, along_length)});
  });

  TextModel model(KeyMask::Added);
  const auto roots = model.g.op("Sqrt", {tokens_left(model)});
  expect_padding_changes_nothing(
      model.g.finish({roots, model.g.op("ReduceSum", {roots, model.g.integers({1})})}));
}

TEST(Padding, ChangesNoByteOfAttentionOnACpu) {
  for (const KeyMask form : {KeyMask::None, KeyMask::Added}) {
    TextModel model(form);
    const Graph graph = model.g.finish({model.g.quantize_dequantize(model.joined, 0.005f)});
    const auto device = open_device({"cpu"});
    const Buckets buckets = coarse_buckets(graph, *device);
    runtime::Executor executor(device->primary.backend);
    Context exact(std::make_shared<Engine>(graph, device));
    for (int64_t length = 2; length < kMostTokens; ++length) {
      const NamedTensors inputs = text_of(3, length);
      const std::string& name = graph.outputs[0].name;
      EXPECT_TRUE(
          identical(run_in_bucket(buckets, executor, graph, inputs).at(name), exact.run(inputs).at(name)))
          << length;
    }
  }
}

TEST(BucketLayout, CoversEachShapeOnceAndWastesAtMostATenth) {
  const auto time = [](const Shape& at) { return 1 + static_cast<double>(at[0] * at[1] - 8) / 2040; };
  const std::vector<SymbolBox> boxes = cut_into_boxes({{1, 8}, {8, 256}}, 1, 2, 128);
  EXPECT_LT(boxes.size(), 64);
  for (int64_t batch = 1; batch <= 8; ++batch) {
    for (int64_t length = 8; length <= 256; ++length) {
      const Shape at{batch, length};
      const auto holds = [&](const SymbolBox& box) { return box.contains(at); };
      ASSERT_EQ(std::ranges::count_if(boxes, holds), 1);
      ASSERT_LE(time(std::ranges::find_if(boxes, holds)->high), 1.1 * time(at));
    }
  }
  for (const SymbolBox& box : cut_into_boxes({{1, 8}, {8, 256}}, 1, 1, 256, 0, {.growth = 0.25})) {
    const int64_t low = element_count(box.low), high = element_count(box.high);
    EXPECT_TRUE(4 * high < 5 * low || high < low + 16) << low << " to " << high;
  }
  const std::vector<SymbolBox> few = cut_into_boxes({{1, 8}, {8, 256}}, 1, 200, 10);
  EXPECT_EQ(few.size(), 10);
  for (const SymbolBox& box : few) EXPECT_EQ(box.high[1] - box.low[1] + 1, 16);
}

TEST(ShapeLadder, LeavesNoWideGapAndKeepsTheRangesStride) {
  const auto text = [](int64_t batch, int64_t length) {
    return NamedShapes{{"ids", {batch, length}}, {"mask", {batch, length}}};
  };
  std::set<int64_t> tokens{8, 512, 2048};
  std::set<NamedShapes> rungs = shape_ladder({text(1, 8), text(4, 128), text(8, 256)});
  EXPECT_EQ(rungs.erase(text(1, 128)) + rungs.erase(text(1, 256)), 2);
  for (const NamedShapes& rung : rungs) {
    EXPECT_EQ(rung.at("ids"), rung.at("mask"));
    tokens.insert(element_count(rung.at("ids")));
  }
  EXPECT_EQ(*tokens.begin(), 8);
  EXPECT_EQ(*tokens.rbegin(), 2048);
  EXPECT_LE(tokens.size(), 16);
  EXPECT_EQ(std::ranges::adjacent_find(tokens, [](int64_t a, int64_t b) { return b > 2 * a; }), tokens.end());

  const auto square = [](int64_t side) { return NamedShapes{{"x", {1, 3, side, side}}}; };
  EXPECT_EQ(shape_ladder({square(320), square(480), square(640)}), (std::set{square(384), square(544)}));
  EXPECT_TRUE(shape_ladder({square(320), square(320), square(320)}).empty());
}

TEST(FewShapes, AreAllPlannedInStepsOfTheModelsStride) {
  GraphBuilder g;
  const auto x = g.input("x", {kDynamic, 4, kDynamic, 8});
  const auto coarse = g.op("MaxPool", {x}, {{"kernel_shape", Shape{4, 4}}, {"strides", Shape{4, 4}}});
  const auto scales = g.constant(make_vector<float>({1, 1, 4, 4}));
  const Graph graph = g.finish({g.op("Add", {x, g.op("Resize", {coarse, "", scales})})});
  const auto shapes = [](int64_t batch, int64_t height) { return NamedShapes{{"x", {batch, 4, height, 8}}}; };
  const auto open = [&](int64_t batch, double most_seconds) {
    const ShapeRange range{shapes(1, 8), shapes(1, 8), shapes(batch, 72)};
    auto model = std::make_shared<Engine>(graph, open_device({"cpu"}), EngineOptions{.range = range});
    model->prepare_tuned_shapes(most_seconds);
    return model;
  };
  const auto model = open(5, INFINITY);
  EXPECT_EQ(model->range_plans().size(), 5 * 17);
  Random random(0);
  const NamedTensors inputs{{"x", random_tensor(random, {3, 4, 20, 8})}};
  Context context(model);
  expect_close_results(context.run(inputs), Context(open(5, 0)).run(inputs));
  EXPECT_EQ(
      std::ranges::count(model->range_plans(), &context.executor().plan(), &PlanCache::PlanPointer::get), 1);

  EXPECT_TRUE(open(5, 0)->range_plans().empty());
  // There are too many shapes, and this pool cannot be padded.
  EXPECT_TRUE(open(8, INFINITY)->range_plans().empty());
}

TEST(BucketedEngine, ServesItsRangeWithoutPlanningAndRefusesTheRest) {
  const TextModel model(KeyMask::Added);
  const Graph graph = model.g.finish({model.tokens});
  const auto device = open_device({"reference"});
  const auto bucketed = std::make_shared<Engine>(graph, device, text_options());
  EXPECT_FALSE(bucketed->buckets());
  bucketed->prepare_tuned_shapes();
  ASSERT_TRUE(bucketed->buckets());

  Context context(bucketed), exact(std::make_shared<Engine>(graph, device));
  for (const auto& [batch, length] : {std::pair{3, 7}, {2, 8}, {1, 19}, {3, 7}}) {
    const NamedTensors inputs = text_of(batch, length), expected = exact.run(inputs);
    expect_close_results(context.run(inputs), expected);
    const auto& plans = bucketed->buckets()->plans();
    // The tuned shapes keep their own plans.
    EXPECT_EQ(std::ranges::count(plans, &context.executor().plan(), &Buckets::PlanPointer::get), length != 8);

    const Shape shape = bucketed->output_shapes(text_shapes(batch, length)).value().at(model.tokens);
    const NamedTensors outputs{{model.tokens, Tensor(DType::Float32, shape)}};
    context.enqueue(inputs, outputs, nullptr);
    expect_close_results(outputs, expected);
  }
  bucketed->plan(text_shapes(3, 7), PlanCache::Keep::Always);
  EXPECT_FALSE(bucketed->find_bucket(text_shapes(3, 7)));
  EXPECT_FALSE(bucketed->find_bucket({{"ids", {3, 6}}, {"mask", {3, 1}}}));

  NamedTensors bad = text_of(2, 5);
  bad["ids"].values<int64_t>()[7] = kVocabulary;
  EXPECT_TRUE(refuses([&] { context.run(bad); }, {"Gather"}));
  EXPECT_TRUE(refuses([&] { context.run(text_of(7, 5)); }, {"outside the engine's range"}));
  const NamedTensors too_long{{model.tokens, Tensor(DType::Float32, {2, 6, kTokenWidth})}};
  EXPECT_TRUE(refuses([&] { context.enqueue(text_of(2, 5), too_long, nullptr); }, {"2x5x32"}));
}

}  // namespace octavo::test
