#include "compare/head_start.h"

#include <algorithm>

#include "engine/context.h"
#include "support/checks.h"
#include "support/graph_builder.h"

namespace octavo::test {
namespace {

// Six residual layers on rows of any number, and a Reshape that takes its shape from the first one's result.
class HeadStartOnChain : public ::testing::Test {
 protected:
  HeadStartOnChain() {
    Random random(1);
    GraphBuilder g;
    std::string stream = g.input("x", {kDynamic, 16}), shape;
    for (int layer = 0; layer < kLayers; ++layer) {
      const std::string weights =
          g.constant(random_tensor(random, {16, 16}, DType::Float32, 0.2f), "w" + std::to_string(layer));
      stream = g.op("Add", {stream, g.op("Relu", {g.op("MatMul", {stream, weights})})});
      if (layer == 0) shape = g.op("Shape", {stream});
    }
    model_ = g.finish({g.op("Reshape", {stream, shape}, {}, "y")});
    for (const int64_t rows : {4, 3}) batches_.push_back({{"x", random_tensor(random, {rows, 16})}});
  }

  Tensor run(const Graph& model, const NamedTensors& inputs) const {
    return engine::Context(std::make_shared<engine::Engine>(model, cpu_)).run(inputs).at("y");
  }

  /// Returns the products that are left to run.
  int64_t expect_same_results(const Graph& variant) const {
    const comparison::HeadStart start(model_, batches_, cpu_);
    const Graph shortened = start.shorten(variant);
    for (size_t i = 0; i < batches_.size(); ++i) {
      const Tensor expected = run(variant, batches_[i]),
                   actual = run(shortened, start.inputs_of(shortened, i));
      EXPECT_EQ(actual.shape(), expected.shape());
      EXPECT_TRUE(std::ranges::equal(actual.values<float>(), expected.values<float>(),
                                     [](float a, float b) { return std::fabs(a - b) < 1e-4f; }));
    }
    return std::ranges::count(shortened.nodes, "MatMul", &Node::op);
  }

  static constexpr int kLayers = 6;
  Graph model_;
  std::vector<NamedTensors> batches_;
  std::shared_ptr<engine::Device> cpu_ = engine::open_device({"cpu"});
};

TEST_F(HeadStartOnChain, RunsOnlyFromTheLayerWhoseWeightsChanged) {
  Random random(2);
  for (int layer = 0; layer < kLayers; ++layer) {
    Graph variant = model_;
    variant.constants.at("w" + std::to_string(layer)) = random_tensor(random, {16, 16}, DType::Float32, 0.2f);
    EXPECT_EQ(expect_same_results(variant), kLayers - layer);
  }
}

TEST_F(HeadStartOnChain, SeesAChangedNodeThatKeepsItsNames) {
  Graph variant = model_;
  std::ranges::find(variant.nodes, "Relu", &Node::op)->op = "Tanh";
  EXPECT_EQ(expect_same_results(variant), kLayers);
}

}  // namespace
}  // namespace octavo::test
