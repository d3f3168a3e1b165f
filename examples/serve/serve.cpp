// serve ENGINE [THREADS]: answers requests to a classifier from several threads, which share one engine.

#include <octavo/engine.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <string>
#include <vector>

namespace {

constexpr int kRequests = 16;

// Stands for decoding and normalising the request's image.
void read_request(int request, std::span<float> pixels) {
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i * (request + 1) % 17) / 8 - 1;
}

octavo::Shape smallest_shape(const octavo::Engine& engine, const octavo::Port& input) {
  if (engine.shape_range()) return engine.shape_range()->min.at(input.name);
  octavo::Shape shape = input.shape.value();
  std::ranges::replace(shape, octavo::kDynamic, 1);
  return shape;
}

void serve(const octavo::Engine& engine, std::atomic<int>& next_request) {
  // Each thread has its own context and tensors, so that a request allocates nothing.
  octavo::Context context = engine.create_context();
  const octavo::Port& input = engine.inputs().at(0);
  octavo::NamedTensors inputs{{input.name, engine.pinned_tensor(input.type, smallest_shape(engine, input))}};
  octavo::NamedTensors outputs;

  for (int request = next_request++; request < kRequests; request = next_request++) {
    read_request(request, inputs.at(input.name).values<float>());
    context.run(inputs, outputs);
    const std::span scores = outputs.at(engine.outputs().at(0).name).slice(0, 1).values<float>();
    std::printf("request %d: class %td\n", request, std::ranges::max_element(scores) - scores.begin());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::fputs("usage: serve ENGINE [THREADS]\n", stderr);
    return 2;
  }
  const octavo::Engine engine(argv[1]);
  std::atomic<int> next_request = 0;
  std::vector<std::future<void>> threads(argc > 2 ? std::stoul(argv[2]) : 4);
  for (auto& thread : threads) thread = std::async(std::launch::async, [&] { serve(engine, next_request); });
  for (auto& thread : threads) thread.get();
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
