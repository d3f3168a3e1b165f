// The operators whose results have a capacity and a count.

#include "backends/graph_check.h"
#include "backends/under_test.h"
#include "support/graph_builder.h"
#include "tensor/convert.h"

namespace octavo::test {
namespace {

Tensor uniform_floats(Random& random, const Shape& shape, double low, double high) {
  Tensor tensor(DType::Float32, shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(random.uniform(low, high));
  return tensor;
}

// Corners, of which some are the wrong way round, or centres and sizes.
Tensor crowded_boxes(Random& random, const Shape& shape, bool centred) {
  Tensor boxes = uniform_floats(random, shape, 0, 40);
  const std::span<float> values = boxes.values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % 4 >= 2) values[i] = values[i] / 4 - 1 + (centred ? 1 : values[i - 2]);
  }
  return boxes;
}

}  // namespace

TEST_P(EachBackend, NonZeroOfEveryLengthAndDensity) {
  Random random(1);
  for (const Shape& shape : {Shape{1}, {511}, {3, 171}, {2048}, {2049}, {7, 5, 601}, {600'001}}) {
    GraphBuilder g;
    const std::string marks = g.op("Less", {g.input("x", shape), g.input("share", {})});
    const Graph graph = g.finish({g.op("NonZero", {marks})});
    for (const float share : {0.0f, 0.02f, 1.5f}) {
      EXPECT_TRUE(matches_plain(
          backend, {graph, {{"x", uniform_floats(random, shape, 0, 1)}, {"share", make_scalar(share)}}}));
    }
  }
}

TEST_P(EachBackend, SuppressionKeepsOnnxsOrder) {
  struct Sizes {
    int64_t images, classes, boxes, most, first;
    float least_score;
  };
  Random random(2);
  for (const auto [images, classes, boxes, most, first, least_score] : {Sizes{1, 1, 1, 5, 9, -2},
                                                                        {1, 1, 512, 1000, 1000, -2},
                                                                        {1, 1, 3000, INT64_MAX, 1100, -2},
                                                                        {2, 3, 1300, 40, 130, 0},
                                                                        {3, 200, 20, 4, INT64_MAX, 0.9f},
                                                                        {1, 2, 9001, 700, INT64_MAX, 0.7f},
                                                                        {1, 4, 100, 10, 40, 2}}) {
    const bool centred = boxes % 2 == 1;
    GraphBuilder g;
    const std::string selected =
        g.op("NonMaxSuppression",
             {g.input("boxes", {images, boxes, 4}), g.input("scores", {images, classes, boxes}),
              g.integers({most}), g.input("overlap", {1}), g.scalar(least_score)},
             {{"center_point_box", int64_t{centred}}});
    const Graph graph = g.finish({g.op("Slice", {selected, g.integers({0}), g.integers({first})})});
    // With many ties, both zeros, and what is no number.
    Tensor scores = uniform_floats(random, {images, classes, boxes}, -1, 1);
    for (float& score : scores.values<float>())
      score = random.integer(0, 99) == 0 ? NAN : std::round(score * 50) / 50;
    EXPECT_TRUE(matches_plain(backend, {graph,
                                        {{"boxes", crowded_boxes(random, {images, boxes, 4}, centred)},
                                         {"scores", scores},
                                         {"overlap", make_vector<float>({0.3f})}}}));
  }
}

TEST_P(EachBackend, RoiAlignSkipsThePaddingOfItsBoxes) {
  GraphBuilder g;
  const std::string scores = g.input("scores", {30}), boxes = g.input("boxes", {30, 4}),
                    chosen = g.op("Reshape", {g.op("NonZero", {g.op("Less", {scores, g.input("share", {})})}),
                                              g.integers({-1})});
  // The padding repeats the first box, whose image does not exist.
  Shape images(30, 1);
  images[0] = 7;
  const Graph graph = g.finish({g.op("RoiAlign",
                                     {g.input("x", {2, 6, 20, 24}), g.op("Gather", {boxes, chosen}),
                                      g.op("Gather", {g.constant(make_vector(images)), chosen})},
                                     {{"output_height", int64_t{3}}, {"output_width", int64_t{2}}})});
  Random random(3);
  for (const float share : {0.0f, 0.5f, 1.0f}) {
    NamedTensors inputs{{"scores", uniform_floats(random, {30}, 0, 1)},
                        {"boxes", crowded_boxes(random, {30, 4}, false)},
                        {"share", make_scalar(share)},
                        {"x", random_tensor(random, {2, 6, 20, 24})}};
    inputs["scores"].values<float>()[0] = 2;
    EXPECT_TRUE(matches_plain(backend, {graph, inputs}));
  }
}

}  // namespace octavo::test
