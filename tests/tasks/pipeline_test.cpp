// A device that preprocesses and suppresses must give the answers of the host, bit for bit.

#include <cfloat>

#include "backends/cuda/loader.h"
#include "backends/reference/backend.h"
#include "base/error.h"
#include "base/thread_limit.h"
#include "support/checks.h"
#include "support/graph_builder.h"
#include "tasks/predictor.h"
#include "tasks/stand_in_gpu.h"
#include "tensor/convert.h"

namespace octavo::test {
namespace {

using Pictures = std::vector<AnyPicture>;
using Answers = std::vector<Prediction>;

class Job {
 public:
  Job(const std::shared_ptr<const runtime::Backend>& backend, const Graph& model,
      const PredictOptions& options)
      : predictor_(std::make_shared<engine::Engine>(model, std::make_shared<engine::Device>(backend)),
                   model.inputs, data::Preprocess::parse(options.preprocess), options) {}

  Answers operator()(const Pictures& pictures) {
    Answers answers;
    predictor_.run({std::ssize(pictures), [&](int64_t index) { return pictures[index]; }},
                   [&](int64_t /*index*/, const Prediction& answer) {
                     return [&answers, answer] { answers.push_back(answer); };
                   });
    return answers;
  }

 private:
  tasks::Predictor predictor_;
};

std::vector<double> numbers_of(const DetectedObject& object) {
  std::vector<double> numbers{static_cast<double>(object.class_index),
                              object.score,
                              object.box.x,
                              object.box.y,
                              object.box.width,
                              object.box.height};
  if (const auto& box = object.oriented_box)
    numbers.insert(numbers.end(), {box->centre_x, box->centre_y, box->width, box->height, box->angle});
  for (const auto& point : object.keypoints) numbers.insert(numbers.end(), {point.x, point.y, point.score});
  // NaN equals nothing.
  std::ranges::replace_if(numbers, [](double number) { return std::isnan(number); }, -DBL_MAX);
  return numbers;
}

void expect_same(const Answers& actual, const Answers& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(i);
    const Prediction &own = actual[i], &truth = expected[i];
    ASSERT_EQ(std::tie(own.error, own.height, own.width), std::tie(truth.error, truth.height, truth.width));
    ASSERT_EQ(own.outputs.size(), truth.outputs.size());
    for (const auto& [name, tensor] : truth.outputs)
      ASSERT_TRUE(identical(own.outputs.at(name), tensor)) << name;
    ASSERT_EQ(own.objects.size(), truth.objects.size());
    for (size_t k = 0; k < own.objects.size(); ++k) {
      ASSERT_EQ(numbers_of(own.objects[k]), numbers_of(truth.objects[k])) << "object " << k;
      if (!truth.objects[k].mask) continue;
      ASSERT_TRUE(identical(own.objects[k].mask.value().pixels, truth.objects[k].mask->pixels));
    }
  }
}

// It gives back its input.
Graph mirror(Shape shape = {kDynamic, 3, kDynamic, kDynamic}, DType type = DType::Float32) {
  GraphBuilder g;
  return g.finish({g.op("Identity", {g.input("x", std::move(shape), type)})});
}

class Pipeline : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      backend = GetParam() == "cuda" ? cuda::open_backend(0) : (stand_in = std::make_shared<StandInGpu>());
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  Tensor noise(Shape shape) { return random_tensor(random, std::move(shape), DType::UInt8); }

  Answers expect_hosts_answers(const Graph& model, const PredictOptions& options, const Pictures& pictures) {
    SCOPED_TRACE(options.preprocess);
    Answers expected = Job(reference::open_backend(), model, options)(pictures);
    expect_same(Job(backend, model, options)(pictures), expected);
    return expected;
  }

  std::shared_ptr<const runtime::Backend> backend;
  std::shared_ptr<StandInGpu> stand_in;
  Random random{1};
};

INSTANTIATE_TEST_SUITE_P(, Pipeline, ::testing::Values("stand_in", "cuda"),
                         [](const auto& test) { return test.param; });

TEST_P(Pipeline, PreprocessesAsTheHostDoes) {
  const Pictures pictures{noise({37, 53, 3}), noise({211, 97, 3}), noise({9, 7, 3}),
                          noise({32, 40, 3}), noise({40, 33}),     noise({1, 1, 3})};
  std::vector<std::string> all{"imagenet",
                               "yolo=64",
                               "yolox=96",
                               "scale=1",
                               "crop=21x30:floor,bgr",
                               "crop=1,resize=3x2",
                               "resize=20:max=30,scale=1/255,mean=0.4:0.5:0.6,std=0.2,pad=16",
                               "bgr,letterbox=30x50:7,mean=1:2:3,bgr,pad=32:9,std=2:3:4,crop=40x70"};
  for (int filter = 0; filter < data::kFilterCount; ++filter)
    all.push_back(fmt::format("resize=32x24:{}", filter_name(static_cast<data::Filter>(filter))));
  for (const std::string& steps : all) {
    for (const Prediction& answer : expect_hosts_answers(mirror(), {Task::Outputs, steps}, pictures))
      EXPECT_EQ(answer.error, "");
  }
  if (stand_in) {
    EXPECT_EQ(stand_in->remapped, all.size() * pictures.size());
  }
}

TEST_P(Pipeline, LeavesToTheHostWhatOnePassCannotDo) {
  const Pictures pictures{noise({37, 53, 3}), noise({12, 10, 3}), noise({40, 33})};
  for (const char* steps : {"resize=30x30,resize=20x20", "scale=1/255,resize=20x20", "gray,resize=20x20",
                            "crop=30,resize=20x20:bicubic", "pad=20x20", "resize=65535x65535"})
    expect_hosts_answers(mirror(), {Task::Outputs, steps}, pictures);
}

TEST_P(Pipeline, FillsAnyPort) {
  const Pictures pictures{noise({37, 53, 3}), noise({12, 10, 3}), noise({40, 33})};
  for (const DType type : {DType::Float32, DType::Float16, DType::UInt8, DType::Int32, DType::Int64}) {
    for (const Shape& shape :
         {Shape{kDynamic, 8, 9, 3}, {2, 3, 8, 9}, {3, 8, 9}, {kDynamic, 1, 8, 9}, {1, 3, 9, 9}})
      expect_hosts_answers(mirror(shape, type), {Task::Outputs, "letterbox=8x9:200"}, pictures);
    expect_hosts_answers(mirror({kDynamic, 3, 8, 9}, type), {Task::Outputs, "resize=8x9,scale=1/2"},
                         pictures);
  }
}

TEST_P(Pipeline, KeepsTheOrderThroughFailuresAndChangesOfShape) {
  GraphBuilder g;
  const Graph model = g.finish({g.op("Relu", {g.input("x", {kDynamic, 3, kDynamic, kDynamic})}),
                                g.op("Relu", {g.input("pixel_mask", {kDynamic, kDynamic, kDynamic})})});
  Pictures pictures;
  for (int i = 0; i < 150; ++i) {
    const bool is_damaged = i % 7 == 0 || (i >= 40 && i < 55);
    pictures.push_back(is_damaged ? AnyPicture(as_bytes("no picture"))
                                  : noise({random.integer(9, 16), i % 30 < 25 ? 14 : 20, 3}));
  }
  for (const int64_t batch : {1, 4, 1000})
    expect_hosts_answers(model, {.task = Task::Outputs, .preprocess = "pad=16", .batch = batch}, pictures);
}

TEST_P(Pipeline, SendsLargePicturesInPartsThroughBoundedMemory) {
  const Scoped<ThreadLimit> two_threads{ThreadLimit(2)};
  const Pictures four{noise({1500, 1800, 3}), noise({1800, 1500, 3}), noise({1500, 1800, 3}),
                      noise({9, 9, 3})};
  Pictures pictures;
  for (int i = 0; i < 100; ++i) pictures.push_back(four[i % 4]);
  expect_hosts_answers(mirror(), {.task = Task::Outputs, .preprocess = "yolo=32", .batch = 48}, pictures);
  if (stand_in) {
    EXPECT_LT(stand_in->pinned_bytes, 4 * tasks::kMostStagedBytes);
  }
}

TEST_P(Pipeline, ReadsPinnedAndDevicePixelsWhereTheyLie) {
  const Tensor pixels = noise({30, 40, 3}), planes = transpose(pixels, Shape{2, 0, 1});
  const runtime::Buffer pinned = backend->allocate_pinned(pixels.byte_size()),
                        dense = backend->allocate(pixels.byte_size()),
                        planar = backend->allocate(pixels.byte_size());
  std::ranges::copy(pixels.bytes(), pinned.data());
  const auto stream = backend->open_stream();
  stream->upload(dense.data(), pixels.bytes());
  stream->upload(planar.data(), planes.bytes());
  stream->synchronize();
  Tensor reversed = pixels.clone();
  std::ranges::reverse(reversed.values<uint8_t>());
  const uint8_t* first = dense.data<uint8_t>();
  const Pictures lying{Tensor::wrap(DType::UInt8, pixels.shape(), pinned.data()),
                       DevicePicture{first, 30, 40},
                       DevicePicture{planar.data<uint8_t>(), 30, 40, 40, 1, 1200},
                       DevicePicture{planar.data<uint8_t>(), 30, 40, 40, 1, 0},
                       DevicePicture{first + pixels.size() - 1, 30, 40, -120, -3, -1}};
  const Pictures same{pixels, pixels, pixels, planes.slice(0, 1).reshaped({30, 40}), reversed};
  for (const char* steps : {"yolo=32", "resize=16:lanczos", "gray,resize=16"}) {
    const PredictOptions options{Task::Outputs, steps};
    expect_same(Job(backend, mirror(), options)(lying),
                Job(reference::open_backend(), mirror(), options)(same));
  }

  const PredictOptions options{Task::Outputs, "yolo=32"};
  for (const auto& [picture, words] :
       {std::pair{DevicePicture{pixels.values<uint8_t>().data(), 30, 40}, "does not lie in the memory"},
        {{first, 30, 40, int64_t{1} << 36}, "does not lie in the memory"},
        {{first, 30, 40, INT64_MIN}, "too long"},
        {{first, 0, 40}, "no pixels"},
        {{nullptr, 30, 40}, "no address"}})
    EXPECT_NE(Job(backend, mirror(), options)({picture})[0].error.find(words), std::string::npos) << words;
  EXPECT_EQ(Job(reference::open_backend(), mirror(), options)({lying[1]})[0].error,
            "picture 0: is on a GPU, but the engine runs on the CPU");
}

struct Head {
  std::string task;
  int64_t extras = 0;
  bool by_column = true, on_grids = false;
  DType type = DType::Float32;
};

constexpr int64_t kScenes = 6, kSide = 256, kCells = 32 * 32 + 16 * 16 + 8 * 8, kClasses = 24;

// Candidates in clusters, so that suppression takes many rounds. The first scene is sound, since the layout
// is learnt from it. Of the others one has ties, one has numbers that are not finite, and one is empty.
Tensor scenes(const Head& head, Random& random) {
  const int64_t scores = kClasses + (head.by_column ? 0 : 1);
  Tensor all(DType::Float32, {kScenes, kCells, 4 + scores + head.extras});
  float* next = all.values<float>().data();
  for (int64_t scene = 0; scene < kScenes; ++scene) {
    for (int64_t row = 0; row < kCells; ++row) {
      const auto put = [&](double value) {
        const bool is_spoilt = scene == 2 && random.integer(0, 99) == 0;
        *next++ = !is_spoilt ? static_cast<float>(value) : random.integer(0, 1) ? NAN : INFINITY;
      };
      Random cluster(row % (scene == 4 ? 3 : 40));
      for (int field = 0; field < 4; ++field)
        put(head.on_grids ? random.uniform(0, 3)
                          : cluster.uniform(30, field < 2 ? 220 : 70) + 2 * random.normal());
      for (int64_t c = 0; c < scores; ++c)
        put(scene == 3   ? 0
            : scene == 1 ? std::floor(random.uniform(0, 4)) / 4
                         : std::pow(random.uniform(), 5));
      for (int64_t extra = 0; extra < head.extras; ++extra)
        put(cluster.uniform(-1, 2) + random.normal() / 20);
    }
  }
  return head.by_column ? transpose(all, Shape{0, 2, 1}) : all;
}

// It gives the scene that the brightest value of its input picks.
Graph detector(const Head& head, Random& random) {
  GraphBuilder g;
  const std::string level = g.op("ReduceMax", {g.input("x", {kDynamic, 3, kSide, kSide})},
                                 {{"axes", Shape{1, 2, 3}}, {"keepdims", int64_t{0}}});
  const std::string scene = g.op("Cast", {level}, {{"to", int64_t{7}}});
  std::vector<std::string> outputs{
      g.op("Gather", {g.constant(cast(scenes(head, random), head.type)), scene})};
  if (head.task == "segment")
    outputs.push_back(
        g.op("Gather", {g.constant(random_tensor(random, {kScenes, head.extras, 8, 8})), scene}));
  Graph model = g.finish(outputs);
  model.info.metadata["task"] = head.task;
  if (head.task == "pose") model.info.metadata["kpt_shape"] = "[2, 3]";
  return model;
}

TEST_P(Pipeline, SuppressesAsTheHostDoes) {
  Pictures pictures;
  for (uint8_t scene = 0; scene < kScenes; ++scene) {
    Tensor pixels(DType::UInt8, {48, 64, 3});
    std::ranges::fill(pixels.values<uint8_t>(), scene);
    pictures.emplace_back(pixels);
  }
  for (const Head& head : {Head{"detect"},
                           {.task = "detect", .type = DType::Float16},
                           {"detect", 0, false},
                           {"detect", 0, false, true},
                           {"pose", 6},
                           {"segment", 4},
                           {"obb", 1}}) {
    const Graph model = detector(head, random);
    for (const Thresholds& thresholds : {Thresholds{},
                                         {"ultralytics-val"},
                                         {"ultralytics-val", 0, 0.05, 1000},
                                         {"ultralytics-predict", {}, {}, 1},
                                         {"eval", 0, 0.95, 100000}}) {
      SCOPED_TRACE(fmt::format("{}, by column {}, on grids {}, {}", head.task, head.by_column, head.on_grids,
                               thresholds.preset));
      const PredictOptions options{Task::Boxes, "letterbox=256x256:0:nearest", {}, thresholds, 4};
      const Answers expected = Job(reference::open_backend(), model, options)(pictures);
      ASSERT_GE(expected[0].objects.size(), thresholds.max_detections == 1 ? 1 : 100);
      ASSERT_TRUE(expected[3].objects.empty());
      // The host reads the first batch, from which the layout is learnt.
      Job job(backend, model, options);
      expect_same(job({pictures[0]}), {expected[0]});
      if (stand_in) stand_in->suppressed = 0;
      expect_same(job(pictures), expected);
      expect_same(job({pictures[4]}), {expected[4]});
      if (stand_in) {
        EXPECT_EQ(stand_in->suppressed, 2 * 4 + 1);
      }
    }
  }
}

}  // namespace
}  // namespace octavo::test
