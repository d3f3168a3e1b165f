#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "engine/context.h"
#include "engine/engine_file.h"
#include "engine/preprocess_key.h"
#include "engine/shapes.h"
#include "octavo/octavo.h"
#include "onnx/export.h"
#include "support/checks.h"
#include "support/graph_builder.h"
#include "support/temporary_folder.h"

namespace octavo::test {
namespace {

::testing::AssertionResult refused(octavo_status status, std::string_view words,
                                   octavo_status expected = OCTAVO_BAD_INPUT) {
  if (status == expected && std::string_view(octavo_last_error()).find(words) != std::string_view::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << status << ", last error: " << octavo_last_error();
}

#define ASSERT_OK(call) ASSERT_EQ(call, OCTAVO_OK) << octavo_last_error()

Shape shape_of(const octavo_shape& shape) { return {shape.dims, shape.dims + shape.rank}; }

octavo_tensor lend(Tensor& tensor) {
  octavo_tensor lent{OCTAVO_FLOAT32, {tensor.rank()}, tensor.bytes().data(), tensor.byte_size()};
  std::ranges::copy(tensor.shape(), lent.shape.dims);
  return lent;
}

bool holds(const octavo_tensor& actual, const Tensor& expected) {
  return shape_of(actual.shape) == expected.shape() &&
         std::ranges::equal(Bytes(static_cast<const std::byte*>(actual.data), actual.bytes),
                            expected.bytes());
}

int64_t threads_of_this_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    GraphBuilder g;
    const auto weights = g.op(
        "DequantizeLinear", {g.constant(random_tensor(random, {8, 8, 3, 3}, DType::Int8)), g.scalar(0.01f)});
    const auto quantized = g.quantize_dequantize(g.input("x", {kDynamic, 8, 6, 6}), 0.03f);
    graph = g.finish({g.op("Conv", {quantized, weights}, {}, "y")});
    graph.info.metadata[engine::kPreprocessKey] = "crop=6";
    const ShapeRange range = engine::complete_range(
        graph.inputs, {{{"x", {1, 8, 6, 6}}}, {{"x", {2, 8, 6, 6}}}, {{"x", {40, 8, 6, 6}}}});
    built = std::make_shared<engine::Engine>(graph, engine::open_device({"cpu"}),
                                             engine::EngineOptions{.range = range});
    save_engine(path, *built, graph);
    y = engine::Context(built).run({{"x", x}}).at("y");
    ASSERT_OK(octavo_engine_load(path.c_str(), &options, &engine));
    ASSERT_OK(octavo_context_create(engine, nullptr, &context));
  }

  void TearDown() override {
    octavo_set_log_callback(nullptr, nullptr);
    octavo_context_destroy(context);
    octavo_engine_destroy(engine);
  }

  // Replaces the engine and the context, if the bytes load.
  octavo_status load(const std::string& bytes) {
    octavo_engine* loaded = engine;
    // A copy that ends with the call, so that ASan sees any later use.
    const std::vector<char> copy(bytes.begin(), bytes.end());
    if (const auto status = octavo_engine_load_memory(copy.data(), copy.size(), &options, &loaded)) {
      EXPECT_EQ(loaded, nullptr);
      return status;
    }
    octavo_context_destroy(context);
    octavo_engine_destroy(std::exchange(engine, loaded));
    return octavo_context_create(engine, nullptr, &context);
  }

  bool answers() {
    return octavo_context_run(context, &input, 1, &output, 1) == OCTAVO_OK && holds(output, y);
  }

  Random random{1};
  TemporaryFolder folder;
  std::string path = folder / "model.octavo";
  Graph graph;
  std::shared_ptr<engine::Engine> built;
  Tensor x = random_tensor(random, {3, 8, 6, 6}), y;

  octavo_engine_options options{.api_version = OCTAVO_API_VERSION, .device = "cpu"};
  octavo_engine* engine = nullptr;
  octavo_context* context = nullptr;
  octavo_tensor input = lend(x), output{};
};

TEST_F(CApi, DescribesThePortsTheRangeAndThePreprocessing) {
  const octavo_engine_info* info = nullptr;
  ASSERT_OK(octavo_engine_describe(engine, &info));
  ASSERT_EQ(info->input_count, 1);
  ASSERT_EQ(info->output_count, 1);
  const octavo_port& port = info->inputs[0];
  EXPECT_STREQ(port.name, "x");
  EXPECT_EQ(port.type, OCTAVO_FLOAT32);
  EXPECT_EQ(shape_of(port.shape), (Shape{-1, 8, 6, 6}));
  EXPECT_EQ((Shape{port.min.dims[0], port.opt.dims[0], port.max.dims[0]}), (Shape{1, 2, 40}));
  EXPECT_STREQ(info->outputs[0].name, "y");
  EXPECT_EQ(info->outputs[0].max.rank, -1);
  EXPECT_STREQ(info->preprocess, "crop=6");
  EXPECT_EQ(info->gpu, -1);
}

TEST_F(CApi, LoadsAnEngineOrAnOnnxFileFromMemory) {
  ASSERT_OK(load(read_file(path)));
  EXPECT_TRUE(answers());
  ASSERT_OK(load(onnx::serialize_model(graph)));
  EXPECT_TRUE(answers());
}

TEST_F(CApi, EnqueuesIntoTheCallersMemory) {
  ASSERT_OK(octavo_engine_prepare(engine, &input, 1, &output, 1));
  ASSERT_OK(octavo_engine_allocate(engine, OCTAVO_MEMORY_DEVICE, input.bytes, &input.data));
  ASSERT_OK(octavo_engine_allocate(engine, OCTAVO_MEMORY_PINNED, output.bytes, &output.data));
  ASSERT_OK(octavo_context_copy(context, input.data, x.bytes().data(), input.bytes));
  ASSERT_OK(octavo_context_enqueue(context, &input, 1, &output, 1, nullptr));
  ASSERT_OK(octavo_context_wait(context));
  EXPECT_TRUE(holds(output, y));
  ASSERT_OK(octavo_engine_free(engine, input.data));
  EXPECT_TRUE(refused(octavo_engine_free(engine, input.data), "has been freed"));
}

TEST_F(CApi, RunsAModelWhoseShapesDependOnTheData) {
  GraphBuilder g;
  ASSERT_OK(load(onnx::serialize_model(g.finish({g.op("NonZero", {g.input("x", {4})})}))));
  Tensor values(DType::Float32, {4});
  values.values<float>()[2] = 1;
  input = lend(values);
  ASSERT_OK(octavo_engine_prepare(engine, &input, 1, &output, 1));
  EXPECT_EQ(output.shape.rank, -1);
  ASSERT_OK(octavo_context_run(context, &input, 1, &output, 1));
  EXPECT_EQ(output.type, OCTAVO_INT64);
  ASSERT_EQ(shape_of(output.shape), (Shape{1, 1}));
  EXPECT_EQ(*static_cast<int64_t*>(output.data), 2);
  EXPECT_TRUE(refused(octavo_context_enqueue(context, &input, 1, &output, 1, nullptr), "depend on the data"));
}

TEST_F(CApi, FourThreadsShareAnEngineAndKeepTheirOwnErrors) {
  std::vector<std::jthread> threads(4);
  for (int64_t i = 0; i < 4; ++i) {
    Tensor rows = random_tensor(random, {5 + i, 8, 6, 6});
    threads[i] = std::jthread([=, this,
                               expected = engine::Context(built).run({{"x", rows}}).at("y")]() mutable {
      octavo_context* own = nullptr;
      ASSERT_OK(octavo_context_create(engine, nullptr, &own));
      octavo_tensor given = lend(rows), result{};
      for (int call = 0; call < 10; ++call) {
        const octavo_status status = octavo_context_run(own, &given, 2 + i, &result, 1);
        EXPECT_TRUE(octavo_context_run(own, &given, 1, &result, 1) == OCTAVO_OK && holds(result, expected));
        EXPECT_TRUE(refused(status, fmt::format("has {} tensors", 2 + i)));
      }
      octavo_context_destroy(own);
    });
  }
}

TEST_F(CApi, AContextOutlivesItsEngine) {
  octavo_engine_destroy(std::exchange(engine, nullptr));
  EXPECT_TRUE(answers());
}

TEST_F(CApi, EachEngineHasItsOwnThreadCount) {
  // Each thread that calls has helpers of its own, for as long as it lives.
  std::jthread([&] {
    const int64_t before = threads_of_this_process();
    Tensor rows(DType::Float32, {40, 8, 6, 6});
    input = lend(rows);
    for (const int threads : {1, 3}) {
      options.threads = threads;
      ASSERT_OK(load(read_file(path)));
      ASSERT_OK(octavo_context_run(context, &input, 1, &output, 1));
      EXPECT_EQ(threads_of_this_process() - before, threads - 1);
    }
  }).join();
}

TEST_F(CApi, TakesWorkingMemoryFromTheCaller) {
  struct Pool {
    bool is_empty = true;
    size_t misalignment = 0;
    int lent = 0;
  } pool;
  const octavo_allocator allocator{
      [](void* user, size_t bytes) -> void* {
        Pool& own = *static_cast<Pool*>(user);
        if (own.is_empty) return nullptr;
        ++own.lent;
        return static_cast<char*>(std::aligned_alloc(256, round_up(bytes, 256))) + own.misalignment;
      },
      [](void* user, void* data) {
        Pool& own = *static_cast<Pool*>(user);
        --own.lent;
        std::free(static_cast<char*>(data) - own.misalignment);
      },
      &pool};
  octavo_context_destroy(context);
  ASSERT_OK(octavo_context_create(engine, &allocator, &context));
  EXPECT_TRUE(refused(octavo_context_run(context, &input, 1, &output, 1), "allocator", OCTAVO_DEVICE_ERROR));
  pool = {.is_empty = false, .misalignment = 16};
  EXPECT_TRUE(refused(octavo_context_run(context, &input, 1, &output, 1), "aligned"));
  pool.misalignment = 0;
  EXPECT_TRUE(answers());
  EXPECT_EQ(pool.lent, 1);
  octavo_context_destroy(std::exchange(context, nullptr));
  EXPECT_EQ(pool.lent, 0);
}

TEST_F(CApi, SendsItsLogToTheCallback) {
  std::string log;
  octavo_set_log_callback(
      [](void* user, octavo_log_level level, const char* message) {
        *static_cast<std::string*>(user) += fmt::format("{} {}", level, message);
      },
      &log);
  options.device = "reference";
  ASSERT_OK(load(read_file(path)));
  EXPECT_TRUE(log.starts_with("2 the model: it was built by")) << log;
}

TEST_F(CApi, RefusesEveryNull) {
  octavo_engine* no_engine = nullptr;
  octavo_context* no_context = nullptr;
  const octavo_engine_info* info = nullptr;
  const octavo_allocator hollow{};
  void* data = nullptr;
  output = lend(y);

  EXPECT_TRUE(refused(octavo_engine_load(nullptr, &options, &no_engine), "`path`"));
  EXPECT_TRUE(refused(octavo_engine_load(path.c_str(), &options, nullptr), "`engine`"));
  EXPECT_TRUE(refused(octavo_engine_load_memory(nullptr, 8, &options, &no_engine), "`data`"));
  EXPECT_TRUE(refused(octavo_engine_load_memory("", 0, &options, nullptr), "`engine`"));
  EXPECT_TRUE(refused(octavo_engine_describe(engine, nullptr), "`info`"));
  EXPECT_TRUE(refused(octavo_engine_describe(nullptr, &info), "`engine`"));
  EXPECT_TRUE(refused(octavo_engine_prepare(engine, nullptr, 1, &output, 1), "`inputs`"));
  EXPECT_TRUE(refused(octavo_engine_prepare(engine, &input, 1, nullptr, 1), "`outputs`"));
  EXPECT_TRUE(refused(octavo_engine_prepare(nullptr, &input, 1, &output, 1), "`engine`"));
  EXPECT_TRUE(refused(octavo_engine_allocate(engine, OCTAVO_MEMORY_DEVICE, 8, nullptr), "`data`"));
  EXPECT_TRUE(refused(octavo_engine_allocate(nullptr, OCTAVO_MEMORY_DEVICE, 8, &data), "`engine`"));
  EXPECT_TRUE(refused(octavo_engine_free(engine, nullptr), "`data`"));
  EXPECT_TRUE(refused(octavo_engine_free(nullptr, x.bytes().data()), "`engine`"));
  EXPECT_TRUE(refused(octavo_context_create(engine, nullptr, nullptr), "`context`"));
  EXPECT_TRUE(refused(octavo_context_create(nullptr, nullptr, &no_context), "`engine`"));
  EXPECT_TRUE(refused(octavo_context_create(engine, &hollow, &no_context), "`allocate`"));
  EXPECT_TRUE(refused(octavo_context_run(nullptr, &input, 1, &output, 1), "`context`"));
  EXPECT_TRUE(refused(octavo_context_run(context, nullptr, 1, &output, 1), "`inputs`"));
  EXPECT_TRUE(refused(octavo_context_run(context, &input, 1, nullptr, 1), "`outputs`"));
  EXPECT_TRUE(refused(octavo_context_enqueue(nullptr, &input, 1, &output, 1, nullptr), "`context`"));
  EXPECT_TRUE(refused(octavo_context_enqueue(context, nullptr, 1, &output, 1, nullptr), "`inputs`"));
  EXPECT_TRUE(refused(octavo_context_enqueue(context, &input, 1, nullptr, 1, nullptr), "`outputs`"));
  EXPECT_TRUE(refused(octavo_context_copy(nullptr, output.data, input.data, 1), "`context`"));
  EXPECT_TRUE(refused(octavo_context_copy(context, nullptr, input.data, 1), "`to`"));
  EXPECT_TRUE(refused(octavo_context_copy(context, output.data, nullptr, 1), "`from`"));
  EXPECT_TRUE(refused(octavo_context_wait(nullptr), "`context`"));
  octavo_context_destroy(nullptr);
  octavo_engine_destroy(nullptr);
  EXPECT_TRUE(answers());
}

TEST_F(CApi, RefusesWrongOptions) {
  const std::string bytes = read_file(path);
  for (const auto& [wrong, words] : std::vector<std::pair<octavo_engine_options, std::string>>{
           {{0}, "api_version is 0"},
           {{OCTAVO_API_VERSION + 1}, "api_version"},
           {{1, -1}, "thread count"},
           {{1, 0, "tpu"}, "not a device"},
           {{1, 0, "cpu", "fp8"}, "not a float type"}}) {
    options = wrong;
    EXPECT_TRUE(refused(load(bytes), words));
  }
  void* data = nullptr;
  EXPECT_TRUE(refused(octavo_engine_allocate(engine, 0, 8, &data), "kind of memory"));
  EXPECT_TRUE(
      refused(octavo_engine_allocate(engine, OCTAVO_MEMORY_DEVICE, SIZE_MAX, &data), "more than any"));
}

TEST_F(CApi, RefusesWrongShapesAndTypesAndCarriesOn) {
  const std::vector<std::pair<octavo_tensor, std::string>> cases{
      {{OCTAVO_INT32, {4, {3, 8, 6, 6}}}, "int32"},
      {{99, {4, {3, 8, 6, 6}}}, "unknown type 99"},
      {{OCTAVO_FLOAT32, {-1}}, "rank -1"},
      {{OCTAVO_FLOAT32, {OCTAVO_MAX_RANK + 1}}, "rank 9"},
      {{OCTAVO_FLOAT32, {0}}, "scalar"},
      {{OCTAVO_FLOAT32, {3, {8, 6, 6}}}, "8x6x6"},
      {{OCTAVO_FLOAT32, {4, {3, 8, 6, 5}}}, "3x8x6x5"},
      {{OCTAVO_FLOAT32, {4, {0, 8, 6, 6}}}, "0x8x6x6"},
      {{OCTAVO_FLOAT32, {4, {41, 8, 6, 6}}}, "41x8x6x6"},
      {{OCTAVO_FLOAT32, {4, {-1, 8, 6, 6}}}, "?x8x6x6"},
      {{OCTAVO_FLOAT32, {4, {INT64_MAX, 8, 6, 6}}}, "elements"},
  };
  Tensor room(DType::Float32, {64, 8, 6, 6}), results = y.clone();
  const octavo_tensor right_output = lend(results);
  for (auto [wrong, words] : cases) {
    wrong.data = room.bytes().data();
    wrong.bytes = room.byte_size();
    EXPECT_TRUE(refused(octavo_engine_prepare(engine, &wrong, 1, &output, 1), words));
    EXPECT_TRUE(refused(octavo_context_run(context, &wrong, 1, &output, 1), words));
    EXPECT_TRUE(refused(octavo_context_enqueue(context, &wrong, 1, &right_output, 1, nullptr), words));
    EXPECT_TRUE(refused(octavo_context_enqueue(context, &input, 1, &wrong, 1, nullptr), "y"));
    EXPECT_TRUE(answers());
  }
  EXPECT_TRUE(refused(octavo_engine_prepare(engine, &input, 0, &output, 1), "has 0 tensors"));
  EXPECT_TRUE(refused(octavo_context_run(context, &input, 1, &output, 2), "has 2 tensors"));
}

TEST_F(CApi, RefusesTensorsWithoutRoom) {
  output = lend(y);
  for (octavo_tensor* tensor : {&input, &output}) {
    const octavo_tensor whole = *tensor;
    --tensor->bytes;
    EXPECT_TRUE(refused(octavo_context_enqueue(context, &input, 1, &output, 1, nullptr), "needs"));
    *tensor = {whole.type, whole.shape, nullptr, whole.bytes};
    EXPECT_TRUE(refused(octavo_context_enqueue(context, &input, 1, &output, 1, nullptr), "is null"));
    *tensor = whole;
  }
}

TEST_F(CApi, RefusesOrRepairsADamagedEngine) {
  octavo_set_log_callback([](void*, octavo_log_level, const char*) {}, nullptr);
  const std::string whole = read_file(path);
  for (const size_t size : {size_t{1}, size_t{8}, size_t{96}, size_t{4096}, whole.size() - 1})
    EXPECT_TRUE(refused(load(whole.substr(0, size)), "the model")) << size;

  // Each byte of the header, and the start of each section.
  int refusals = 0;
  for (size_t at = 0; at < whole.size(); at = at < 96 ? at + 1 : round_up(at + 1, 4096)) {
    std::string damaged = whole;
    damaged[at] ^= 0x40;
    const octavo_status status = load(damaged);
    refusals += status == OCTAVO_BAD_INPUT;
    EXPECT_TRUE(status == OCTAVO_BAD_INPUT || (status == OCTAVO_OK && answers())) << at;
  }
  EXPECT_GT(refusals, 64);

  octavo_engine* none = nullptr;
  write_file(path, whole.substr(0, 5000));
  EXPECT_TRUE(refused(octavo_engine_load(path.c_str(), nullptr, &none), "truncated"));
  EXPECT_TRUE(refused(octavo_engine_load((folder / "absent").c_str(), nullptr, &none), "absent"));
}

}  // namespace
}  // namespace octavo::test
