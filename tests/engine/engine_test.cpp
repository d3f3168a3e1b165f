#include <array>
#include <fstream>
#include <thread>

#include "engine/context.h"
#include "engine/engine_file.h"
#include "engine/shapes.h"
#include "support/checks.h"
#include "support/graph_builder.h"
#include "support/temporary_folder.h"
#include "tensor/convert.h"

namespace octavo::test {
namespace {

using namespace engine;

class SavedEngine : public ::testing::Test {
 protected:
  void SetUp() override {
    Random random(1);
    GraphBuilder g;
    const auto x = g.quantize_dequantize(g.input("x", {kDynamic, 8, 6, 6}), 0.03f);
    const auto weights = g.op(
        "DequantizeLinear", {g.constant(random_tensor(random, {8, 8, 3, 3}, DType::Int8)), g.scalar(0.01f)});
    const Graph graph = g.finish({g.op("Conv", {x, weights}, {}, "y")});
    const ShapeRange range =
        complete_range(graph.inputs, {.min = {{"x", {2, 8, 6, 6}}}, .max = {{"", {40, 8, 6, 6}}}});
    built = std::make_shared<Engine>(graph, open_device({"cpu"}), EngineOptions{.range = range});
    save_engine(path, *built, graph);
  }

  static Tensor output_of(Context& context, int64_t batch) {
    Random random(batch);
    return context.run({{"x", random_tensor(random, {batch, 8, 6, 6})}}).at("y");
  }

  bool gives_the_built_result(const std::string& device) {
    Context original(built), loaded(open_engine(path, open_device({device})));
    return identical(output_of(loaded, 3), output_of(original, 3));
  }

  TemporaryFolder folder;
  std::string path = folder / "model.octavo";
  std::shared_ptr<Engine> built;
};

TEST(LargeEngine, KeepsItsWeightsOutsideTheOnnxMessage) {
  const TemporaryFolder folder;
  const std::string path = folder / "large.octavo";
  Random random(1);
  GraphBuilder g;
  const Tensor weights = random_tensor(random, {32, 512});
  const std::string name = g.constant(weights);
  const Graph graph = g.finish({g.op("MatMul", {g.input("x", {1, 32}), name}, {}, "y")});
  Engine built(graph, open_device({"cpu"}), {.range = complete_range(graph.inputs, {})});
  save_engine(path, built, graph);
  EXPECT_TRUE(identical(*read_model_file(path, nullptr).graph.constant(name), weights));

  std::string bytes = read_file(path);
  EXPECT_EQ(bytes[8], 2);
  bytes[bytes.find(as_text(weights.bytes()))] ^= 1;
  write_file(path, bytes);
  EXPECT_TRUE(refuses([&] { read_model_file(path, nullptr); }, {"large.octavo", "damaged"}));
}

// On the CPU these layers take Winograd's weights, which are eight times their own size.
TEST(LargeEngine, StoresOnlyThePackedWeightsThatThereIsRoomFor) {
  const TemporaryFolder folder;
  const std::string path = folder / "large.octavo";
  constexpr int64_t kLayers = 4, kChannels = 256;
  const Shape shape{1, kChannels, 26, 26};
  Random random(1);
  GraphBuilder g;
  auto x = g.input("x", shape);
  for (int i = 0; i < kLayers; ++i) {
    const Tensor weights = random_tensor(random, {kChannels, kChannels, 3, 3}, DType::Int8);
    x = g.op("Conv", {g.quantize_dequantize(x, 0.03f),
                      g.op("DequantizeLinear", {g.constant(weights), g.scalar(3e-4f)})});
  }
  const Graph graph = g.finish({x});
  const auto built = std::make_shared<Engine>(graph, open_device({"cpu"}),
                                              EngineOptions{.range = complete_range(graph.inputs, {})});
  save_engine(path, *built, graph);
  EXPECT_LE(read_file(path).size(), kLayers * kChannels * kChannels * 9 * 5 / 2 + 5'000'000);
  EXPECT_TRUE(read_model_file(path, open_device({"cpu"}).get()).fits_device);

  const NamedTensors inputs{{"x", random_tensor(random, shape)}};
  Context original(built), loaded(open_engine(path, open_device({"cpu"})));
  EXPECT_TRUE(identical(loaded.run(inputs).at(x), original.run(inputs).at(x)));
}

}  // namespace

TEST_F(SavedEngine, GivesTheSameBytesOnItsOwnDeviceAndOnAnother) {
  EXPECT_TRUE(gives_the_built_result("cpu"));
  EXPECT_TRUE(gives_the_built_result("reference"));
}

TEST_F(SavedEngine, WritingOverItsFileChangesNothing) {
  Context original(built), loaded(open_engine(path, open_device({"cpu"})));
  const std::string noise(read_file(path).size(), '\x55');
  int64_t batch = 3;
  // As cp does it: the same file is emptied, and then filled.
  for (const std::string& contents : {std::string(), noise}) {
    std::ofstream(path) << contents;
    ++batch;
    EXPECT_TRUE(identical(output_of(loaded, batch), output_of(original, batch)));
  }
}

TEST_F(SavedEngine, KeepsTheFloatTypeThatItWasBuiltWith) {
  EXPECT_EQ(read_model_file(path, nullptr).options.float_type, FloatType::Auto);
  for (const char* type : {"fp16", "auto"}) {
    const auto rebuilt = open_engine(path, open_device({"cpu", type}));
    save_engine(path, *rebuilt, rebuilt->graph());
    EXPECT_EQ(read_model_file(path, nullptr).options.float_type, FloatType::Fp16);
  }
}

TEST_F(SavedEngine, DamageIsEitherRefusedOrRepaired) {
  const std::string whole = read_file(path);
  int refused = 0, repaired = 0;
  // Every section starts on a page.
  for (size_t at = 4096; at < whole.size(); at += 4096) {
    std::string damaged = whole;
    damaged[at + 1] ^= 0x40;
    write_file(path, damaged);
    if (refuses([&] { open_engine(path, open_device({"cpu"})); }, {path, "damaged"})) {
      ++refused;
    } else {
      EXPECT_TRUE(gives_the_built_result("cpu"));
      ++repaired;
    }
  }
  EXPECT_EQ(refused, 2);
  EXPECT_GE(repaired, 2);
}

TEST_F(SavedEngine, TruncationAndNewerFormatsAreRefused) {
  std::string whole = read_file(path);
  for (const size_t length : {size_t{20}, whole.size() / 2, whole.size() - 1}) {
    write_file(path, whole.substr(0, length));
    EXPECT_TRUE(refuses([&] { open_engine(path, open_device({"cpu"})); }, {path, "truncated"}));
  }
  whole[8] = 3;
  write_file(path, whole);
  EXPECT_TRUE(refuses([&] { open_engine(path, open_device({"cpu"})); }, {"format 3"}));
}

TEST_F(SavedEngine, ShapesOutsideTheRangeAreRefusedAndTheContextLivesOn) {
  Context context(open_engine(path, open_device({"cpu"})));
  const Tensor before = output_of(context, 2);
  for (const int64_t batch : {1, 41})
    EXPECT_TRUE(refuses([&] { output_of(context, batch); }, {path, "2x8x6x6 to 40x8x6x6"}));
  EXPECT_TRUE(identical(output_of(context, 2), before));
}

TEST_F(SavedEngine, ContextsOnThreadsAgreeOverManyShapes) {
  Context alone(built);
  std::map<int64_t, Tensor> expected;
  for (int64_t batch = 2; batch <= 40; ++batch) expected[batch] = output_of(alone, batch);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (uint64_t seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      Context context(built);
      Random random(seed);
      for (int call = 0; call < 30; ++call) {
        const int64_t batch = random.integer(2, 40);
        EXPECT_TRUE(identical(output_of(context, batch), expected.at(batch)));
      }
    });
  }
}

TEST_F(SavedEngine, EnqueueFillsTheCallersOutputsAndRefusesWrongOnes) {
  Context context(built);
  Random random(3);
  const NamedTensors inputs{{"x", random_tensor(random, {3, 8, 6, 6})}};
  const Tensor output(DType::Float32, {3, 8, 4, 4});
  context.enqueue(inputs, {{"y", output}}, nullptr);
  EXPECT_TRUE(identical(output, output_of(context, 3)));
  EXPECT_TRUE(
      refuses([&] { context.enqueue(inputs, {{"y", output.slice(0, 2)}}, nullptr); }, {"'y'", "3x8x4x4"}));
}

// Addresses that are used in place and ones that cannot be, each until it has been recorded and replayed.
TEST_F(SavedEngine, EnqueueOnCudaUsesMemoryOfTheDevice) {
  std::shared_ptr<Device> device;
  if (refuses([&] { device = open_device({"cuda"}); }, {})) GTEST_SKIP() << "there is no GPU";
  Context host(built), context(open_engine(path, device));
  const runtime::Buffer memory = device->backend().allocate(1 << 16);
  runtime::Stream& stream = context.executor().stream();
  ASSERT_TRUE(device->backend().can_borrow(memory.data(), 1 << 15));
  for (int call = 0; call < 12; ++call) {
    Random random(call);
    const Tensor input = random_tensor(random, {3, 8, 6, 6});
    Tensor output(DType::Float32, {3, 8, 4, 4});
    std::byte *from = memory.data() + std::array{0, 4, 4096}[call % 3], *to = from + (1 << 15);
    stream.upload(from, input.bytes());
    context.enqueue({{"x", Tensor::wrap(input.type(), input.shape(), from)}},
                    {{"y", Tensor::wrap(output.type(), output.shape(), to)}}, nullptr);
    stream.download(output.bytes(), to);
    stream.synchronize();
    EXPECT_TRUE(identical(output, host.run({{"x", input}}).at("y"))) << "call " << call;
  }
}

TEST(Shapes, ARangeMustBeOrderedAndFitTheModel) {
  const std::vector<Port> inputs{{"x", DType::Float32, Shape{kDynamic, 3, kDynamic}}};
  EXPECT_TRUE(refuses([&] { complete_range(inputs, {}); }, {"--shapes x:1x3x224"}));
  EXPECT_TRUE(refuses([&] { complete_range(inputs, {.opt = {{"y", {1, 3, 4}}}}); }, {"no input 'y'", "'x'"}));
  EXPECT_TRUE(refuses([&] { complete_range(inputs, {.opt = {{"x", {1, 4, 4}}}}); }, {"1x4x4", "?x3x?"}));
  EXPECT_TRUE(refuses([&] { complete_range(inputs, {.min = {{"x", {2, 3, 4}}}, .max = {{"x", {1, 3, 4}}}}); },
                      {"min <= opt <= max"}));
}

}  // namespace octavo::test
