#include <thread>

#include "base/thread_limit.h"
#include "engine/context.h"
#include "engine/shape_draw.h"
#include "runtime/arena_source.h"
#include "support/checks.h"
#include "support/graph_builder.h"
#include "tensor/convert.h"

namespace octavo::test {
namespace {

using namespace engine;

// A convolution, and unless it is cut short, a head on each box that the scores keep.
Graph two_stage_detector(bool has_head = true) {
  Random random(1);
  GraphBuilder g;
  const auto weights = [&](Shape shape) {
    return g.op("DequantizeLinear",
                {g.constant(random_tensor(random, std::move(shape), DType::Int8)), g.scalar(0.002f)});
  };
  const auto image = g.quantize_dequantize(g.input("x", {1, 8, kDynamic, kDynamic}), 0.03f);
  const auto features = g.op("Relu", {g.op("Conv", {image, weights({16, 8, 3, 3})})}, {}, "features");
  if (!has_head) return g.finish({features});

  // Squares of two pixels, on a grid that is seven wide.
  std::vector<float> corners;
  for (int box = 0; box < 40; ++box) {
    const auto [y, x] = std::div(box, 7);
    for (const int corner : {y, x, y + 2, x + 2}) corners.push_back(static_cast<float>(corner));
  }
  const Tensor boxes = make_tensor({40, 4}, corners);
  const auto kept =
      g.op("NonMaxSuppression", {g.constant(boxes.reshaped({1, 40, 4})), g.input("scores", {1, 1, 40}),
                                 g.integers({40}), g.scalar(0.5f), g.scalar(0)});
  const auto column = [&](int64_t index) {
    return g.op("Gather", {kept, g.constant(make_scalar(index))}, {{"axis", int64_t{1}}});
  };
  const auto crops = g.op("RoiAlign", {features, g.op("Gather", {g.constant(boxes), column(2)}), column(0)},
                          {{"output_height", int64_t{2}}, {"output_width", int64_t{2}}});
  const auto head = [&](const std::string& rows) {
    return g.op("MatMul", {g.quantize_dequantize(g.op("Flatten", {rows}), 0.03f), weights({64, 10})});
  };
  // Padding cannot be reversed, so the second head runs after the plan, in an engine of its own.
  const auto reversed =
      g.op("Slice", {crops, g.integers({-1}), g.integers({-99}), g.integers({0}), g.integers({-1})});
  return g.finish({g.op("Add", {head(crops), head(reversed)}, {}, "y")});
}

Tensor picture_of(int64_t side) {
  Random random(side);
  return random_tensor(random, {1, 8, side, side + 3});
}

class RangedEngine : public ::testing::Test {
 protected:
  void SetUp() override { model->prepare_tuned_shapes(); }

  static NamedShapes shapes(int64_t side) { return {{"x", picture_of(side).shape()}}; }

  std::shared_ptr<Device> cpu = open_device({"cpu"});
  std::shared_ptr<Engine> model = std::make_shared<Engine>(
      two_stage_detector(false), cpu, EngineOptions{.range = ShapeRange{shapes(4), shapes(16), shapes(48)}});
};

}  // namespace

// scripts/sanitize.sh runs this under ThreadSanitizer, which cannot see into OpenMP.
TEST(Threads, ShareATwoStageDetectorAtNewShapes) {
  constexpr int64_t kLeastSide = 10, kSides = 80;
  const Graph graph = two_stage_detector();
  const auto inputs = [](int64_t side) {
    Random random(side);
    return NamedTensors{{"x", picture_of(side)}, {"scores", random_tensor(random, {1, 1, 40})}};
  };
  const Scoped one_thread(ThreadLimit(1));
  std::vector<Tensor> expected;
  std::set<int64_t> counts;
  for (int64_t side = kLeastSide; side < kLeastSide + kSides; ++side) {
    expected.push_back(
        Context(std::make_shared<Engine>(graph, open_device({"cpu"}))).run(inputs(side)).at("y"));
    counts.insert(expected.back().dim(0));
  }
  EXPECT_GT(counts.size(), 4);

  const auto shared = std::make_shared<Engine>(graph, open_device({"cpu"}));
  std::vector<std::jthread> threads(4);
  for (size_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread([&, seed] {
      const Scoped own_thread(ThreadLimit(1));
      Context context(shared);
      Random random(seed);
      for (int call = 0; call < 60; ++call) {
        const int64_t index = random.integer(0, kSides - 1);
        EXPECT_TRUE(identical(context.run(inputs(kLeastSide + index)).at("y"), expected[index]));
      }
    });
  }
}

TEST_F(RangedEngine, AContextTakesItsMemoryOnce) {
  static std::vector<size_t> requests;
  requests.clear();
  const auto allocate = [](const void* backend, size_t bytes) {
    return static_cast<const runtime::Backend*>(backend)->allocate(requests.emplace_back(bytes));
  };
  const Scoped arenas(runtime::ArenaSource{&cpu->backend(), allocate, &cpu->backend()});
  Context context(model);
  for (int64_t side = 4; side <= 48; ++side) context.run({{"x", picture_of(side)}});
  EXPECT_EQ(requests, std::vector{model->context_bytes()});
}

TEST_F(RangedEngine, ACappedContextRefusesOnlyTheShapesThatNeedMore) {
  const size_t cap = model->plan(shapes(16))->memory.bytes;
  Context capped(model, cap), whole(model);
  const NamedTensors small{{"x", picture_of(16)}};
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(refuses([&] { capped.run({{"x", picture_of(48)}}); }, {"1x8x48x51", std::to_string(cap)}));
    EXPECT_TRUE(identical(capped.run(small).at("features"), whole.run(small).at("features")));
  }
}

TEST(LeastShapes, MayLeaveAProductWithNothingToRead) {
  GraphBuilder g{17};
  const auto x = g.input("x", {kDynamic, 8});
  const auto scores = g.op("MatMul", {x, g.op("Transpose", {x})});
  const auto later = g.op("Trilu", {scores, g.constant(make_scalar<int64_t>(1))});
  Context context(std::make_shared<Engine>(g.finish({later}), open_device({"cpu"})));
  Random random(0);
  EXPECT_TRUE(close(context.run({{"x", random_tensor(random, {1, 8})}}).at(later),
                    make_tensor({1, 1}, std::vector{0.0f})));
}

TEST(ShapeDraw, KeepsInputsAlikeAndCoarsensToTheRangesOwnStep) {
  const auto both = [](int64_t length) { return NamedShapes{{"ids", {2, length}}, {"mask", {2, length}}}; };
  ShapeDraw draw({{"ids"}, {"mask"}}, {both(8), both(40), both(64)}, 0);
  const auto lengths = [&](int draws) {
    std::set<int64_t> drawn;
    for (int i = 0; i < draws; ++i) {
      const NamedShapes shapes = draw.next();
      EXPECT_EQ(shapes, both(*drawn.insert(shapes.at("ids")[1]).first));
    }
    return drawn;
  };
  // None comes twice before each has come once.
  EXPECT_EQ(lengths(57).size(), 57);
  EXPECT_EQ(lengths(57).size(), 57);
  while (draw.coarsen()) {
  }
  EXPECT_EQ(lengths(8), (std::set<int64_t>{8, 16, 24, 32, 40, 48, 56, 64}));
}

}  // namespace octavo::test
