#include "inspect/host_warnings.h"
#include "inspect/layer_records.h"
#include "runtime/host_backend.h"
#include "support/graph_builder.h"
#include "support/named_gpus.h"

namespace octavo::test {
namespace {

using Warnings = std::vector<std::string>;

// It has a tactic for every layer, and every one declines when it is made, as a missing library's does.
class DecliningBackend final : public runtime::HostBackend {
 public:
  explicit DecliningBackend(bool is_host) : is_host_(is_host) {}

  std::string kind() const override { return "declining"; }
  std::string description() const override { return "no kernels"; }
  bool is_host() const override { return is_host_; }
  std::vector<runtime::Tactic> tactics(const ir::Program& /*program*/, size_t /*position*/) const override {
    return {{"library", [](runtime::WeightCache&) { return nullptr; }}};
  }

 private:
  bool is_host_;
};

std::shared_ptr<engine::Device> declining_device(bool is_host) {
  return std::make_shared<engine::Device>(std::make_shared<DecliningBackend>(is_host));
}

// Six sums and then a pool.
Graph sums_and_a_pool() {
  GraphBuilder g;
  std::string x = g.input("x", {1, 4, 8, 8});
  for (int i = 0; i < 6; ++i) x = g.op("CumSum", {x, g.integers({1})});
  return g.finish({g.op("GlobalMaxPool", {x})});
}

Graph with_a_tail() {
  GraphBuilder g;
  const std::string x = g.op("Relu", {g.input("x", {4, 8})});
  return g.finish({g.op("Neg", {g.op("Tile", {x, g.input("repeats", {2}, DType::Int64)})})});
}

Warnings warnings_of(Graph graph, std::shared_ptr<engine::Device> device) {
  engine::Engine engine(std::move(graph), std::move(device));
  return inspection::host_warnings(engine, {{}, {}});
}

}  // namespace

TEST(HostWarnings, NameOneNodeOfEachOperatorFirstAndCountTheRest) {
  const std::string nodes =
      "CumSum 'CumSum_0', GlobalMaxPool 'GlobalMaxPool_6', CumSum 'CumSum_1', CumSum 'CumSum_2', CumSum "
      "'CumSum_3' and 2 more";
  EXPECT_EQ(
      warnings_of(sums_and_a_pool(), declining_device(true)),
      Warnings{"7 nodes will run on the slow reference kernel, because the CPU has no fast one: " + nodes});
  EXPECT_EQ(warnings_of(sums_and_a_pool(), declining_device(false)),
            Warnings{"7 nodes will leave the GPU and run on the slow reference kernel, because the GPU has "
                     "no kernel of its own: " +
                     nodes});
}

TEST(HostWarnings, KeepDataDependentShapesApart) {
  EXPECT_EQ(
      warnings_of(with_a_tail(), declining_device(true)),
      (Warnings{
          "1 node will run on the slow reference kernel, because the CPU has no fast one: Relu 'Relu_0'",
          "2 nodes will run on the slow reference kernel, because a shape depends on the data: Tile "
          "'Tile_1', Neg 'Neg_2'"}));
}

TEST(HostWarnings, SpareWhoeverAskedForTheReference) {
  EXPECT_EQ(warnings_of(with_a_tail(), engine::open_device({"reference"})), Warnings{});
}

TEST(Estimates, CountTheCopiesOfALayerThatLeavesTheDevice) {
  const auto first_layer = [](bool is_host) {
    return inspection::layer_records(*engine::Engine(sums_and_a_pool(), declining_device(is_host)).plan({}))
        .at(0);
  };
  EXPECT_EQ(first_layer(false).host_steps, 1);
  EXPECT_GT(first_layer(false).estimated_ms.value(), first_layer(true).estimated_ms.value());
}

TEST_F(Planning, MakesStepsWithNoKernelsAndNoConstants) {
  GraphBuilder g;
  const std::string x =
      g.op("Conv", {g.input("x", {1, 8, 8, 8}), g.constant(Tensor(DType::Float32, {8, 8, 3, 3}))});
  const Graph graph = g.finish(
      {g.op("Concat", {x, g.constant(Tensor(DType::Float32, {1, 8, 6, 6}))}, {{"axis", int64_t{2}}})});
  for (const std::string& gpu : gpu_names()) {
    const auto plan = engine::Engine(graph, engine::open_planning_device(gpu)).plan({});
    ASSERT_FALSE(plan->steps.empty());
    EXPECT_TRUE(plan->constants.empty());
    for (const runtime::Step& step : plan->steps) {
      EXPECT_FALSE(step.kernel || step.is_fallback) << gpu << ": " << step.tactic;
      EXPECT_GT(step.estimated_ms, 0) << gpu << ": " << step.tactic;
    }
  }
}

}  // namespace octavo::test
