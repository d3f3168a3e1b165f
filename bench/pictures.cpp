// Where the time goes between a picture and its answer: each part of the host's work on one thread, reading
// and decoding on all threads, and the whole way for one 1080p frame. bench/picture_table.py runs it.

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "base/stopwatch.h"
#include "data/datasets/fit.h"
#include "data/datasets/listing.h"
#include "data/preprocess/resize.h"
#include "octavo/engine.h"
#include "octavo/predict.h"

namespace octavo::bench {
namespace {

constexpr int kWarmCalls = 20, kTimedCalls = 300, kDecodedPictures = 4000, kCandidates = 1000;

void time_host(const std::vector<std::string>& files, const std::string& steps, const Port& port) {
  const data::Preprocess preprocess = data::Preprocess::parse(steps);
  double reading = 0, decoding = 0, preprocessing = 0, tables = 0;
  for (const std::string& path : files) {
    const auto timed = [&](double& mean, const auto& work) {
      const Stopwatch clock;
      auto result = work();
      mean += clock.milliseconds() / static_cast<double>(files.size());
      return result;
    };
    const std::string bytes = timed(reading, [&] { return read_file(path); });
    const data::Image image = timed(decoding, [&] { return data::decode_image(as_bytes(bytes)); });
    timed(preprocessing, [&] { return data::image_for_port(image, preprocess, port); });
    timed(tables, [&] { return data::remapping_for_port(image.height(), image.width(), preprocess, port); });
  }
  fmt::print(
      "one thread, ms a picture: {:.3f} to read, {:.3f} to decode, and {:.3f} to preprocess or {:.3f} for "
      "the GPU's tables\n",
      reading, decoding, preprocessing, tables);
  const Stopwatch clock;
  parallel_for(kDecodedPictures, [&](int64_t i) { data::read_image(files[i % files.size()]); });
  fmt::print("{} threads read and decode {:.0f} pictures a second\n", thread_count(),
             kDecodedPictures / clock.seconds());
}

void time_frame(const Predictor& predictor, const Tensor& frame, std::string_view memory) {
  std::vector<double> times;
  size_t objects = 0;
  for (int call = -kWarmCalls; call < kTimedCalls; ++call) {
    const Stopwatch clock;
    objects = predictor.predict(frame).objects.size();
    if (call >= 0) times.push_back(clock.milliseconds());
  }
  std::ranges::sort(times);
  fmt::print("a 1080p frame in {} memory, to {} objects: median {:.3f} ms, 99th percentile {:.3f} ms\n",
             memory, objects, times[kTimedCalls / 2], times[kTimedCalls * 99 / 100]);
}

void time_pictures(const std::string& model, const std::string& folder, const std::string& steps,
                   const std::string& device) {
  const Engine engine(model, {device});
  const std::vector<std::string> files = data::list_picture_files(folder);
  time_host(files, steps, engine.inputs().at(0));
  if (!engine.gpu()) return;

  const Tensor frame =
      data::resize(data::to_rgb(data::read_image(files[0])), 1080, 1920, data::Filter::Bilinear).pixels;
  Tensor pinned = engine.pinned_tensor(frame.type(), frame.shape());
  std::ranges::copy(frame.bytes(), pinned.bytes().begin());
  // With no suppression every candidate is a detection. A least score does what a shift of the biases would.
  const std::vector<DetectedObject> best =
      Predictor(engine, {.preprocess = steps, .thresholds = {"eval", 0, 1, kCandidates + 1}})
          .predict(frame)
          .objects;
  Thresholds thresholds;
  if (!best.empty()) {
    thresholds.min_score = best.back().score;
    fmt::print("{} candidates of the frame reach NMS\n",
               std::ranges::count_if(
                   best, [&](const DetectedObject& one) { return one.score > best.back().score; }));
  }
  const Predictor predictor(engine, {.preprocess = steps, .thresholds = thresholds});
  time_frame(predictor, pinned, "pinned");
  time_frame(predictor, frame, "ordinary");
}

}  // namespace
}  // namespace octavo::bench

int main(int count, char** arguments) {
  try {
    if (count < 4 || count > 5) octavo::fail_input("usage: bench_pictures MODEL FOLDER PREPROCESS [DEVICE]");
    octavo::bench::time_pictures(arguments[1], arguments[2], arguments[3],
                                 count == 5 ? arguments[4] : "auto");
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputc('\n', stderr);
    return 2;
  }
}
