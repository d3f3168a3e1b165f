// What a server sees of an engine: the time to load it, and what a call allocates. On a GPU, also calls from
// several threads with ordinary and with pinned memory, and device memory over many calls of mixed batch
// sizes.

#include <dlfcn.h>

#include <algorithm>
#include <future>

#include "allocation_count.h"
#include "base/error.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "octavo/engine.h"
#include "tensor/convert.h"

namespace octavo::bench {
namespace {

constexpr int kThreads = 4, kTimedCalls = 50, kMixedCalls = 10000;

// Of the whole GPU, through the driver, whose context the engine has made current on this thread.
double used_mebibytes() {
  using Query = int(size_t*, size_t*);
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  auto* query = reinterpret_cast<Query*>(driver ? dlsym(driver, "cuMemGetInfo_v2") : nullptr);
  size_t available = 0, total = 0;
  if (!query || query(&available, &total) != 0)
    fail_device("the driver does not say how much memory is free");
  return static_cast<double>(total - available) / (1 << 20);
}

NamedTensors noise(const Engine& engine, bool pinned) {
  Random random(0);
  NamedTensors inputs;
  for (const Port& port : engine.inputs()) {
    Tensor floats(DType::Float32, engine.shape_range().value().max.at(port.name));
    for (float& value : floats.values<float>()) value = static_cast<float>(random.uniform(0, 3));
    Tensor& input = inputs[port.name] = cast(floats, port.type);
    if (!pinned) continue;
    Tensor locked = engine.pinned_tensor(input.type(), input.shape());
    std::ranges::copy(input.bytes(), locked.bytes().begin());
    input = locked;
  }
  return inputs;
}

bool same_bytes(const NamedTensors& a, const NamedTensors& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return std::ranges::equal(x.second.bytes(), y.second.bytes());
  });
}

bool time_threads(const Engine& engine, int threads, bool pinned) {
  const NamedTensors inputs = noise(engine, pinned), expected = engine.create_context().run(inputs);
  std::vector<Context> contexts;
  for (int i = 0; i < threads; ++i) contexts.emplace_back(engine.create_context()).run(inputs);
  const Stopwatch clock;
  std::vector<std::future<bool>> results;
  results.reserve(threads);
  for (Context& context : contexts) {
    results.push_back(std::async(std::launch::async, [&] {
      NamedTensors outputs;
      bool same = true;
      for (int call = 0; call < kTimedCalls; ++call) {
        context.run(inputs, outputs);
        same &= same_bytes(outputs, expected);
      }
      return same;
    }));
  }
  const bool same = std::ranges::count_if(results, [](auto& result) { return result.get(); }) == threads;
  fmt::print("{} threads, {} memory: {:.3f} ms a batch with its copies, {}\n", threads,
             pinned ? "pinned" : "ordinary", clock.milliseconds() / threads / kTimedCalls,
             same ? "the outputs of one context" : "WRONG");
  return same;
}

// Most calls repeat a few shapes, and the rest keep turning the cache of plans over.
void watch_memory(const Engine& engine) {
  const NamedTensors largest = noise(engine, true);
  const ShapeRange& range = engine.shape_range().value();
  const int64_t least = range.min.begin()->second[0], most = range.max.begin()->second[0];
  Context context = engine.create_context();
  NamedTensors inputs = largest, outputs;
  context.run(inputs, outputs);
  Random random(1);
  fmt::print("device memory after each {} calls of mixed batch sizes, MiB:", kMixedCalls / 10);
  for (int call = 1; call <= kMixedCalls; ++call) {
    const int64_t batch = random.integer(least, call % 100 == 0 ? most : std::min(most, least + 7));
    for (const auto& [name, tensor] : largest) inputs[name] = tensor.slice(0, batch);
    context.run(inputs, outputs);
    if (call % (kMixedCalls / 10) == 0) fmt::print(" {:.0f}", used_mebibytes());
  }
  fmt::print("\n");
}

void time_loading(const std::string& path, const DeviceOptions& device, const Engine& loaded) {
  const NamedTensors inputs = noise(loaded, false);
  const Stopwatch clock;
  const Engine engine(path, device);
  engine.output_shapes(engine.shape_range().value().max);  // It makes the plan.
  const double loading = clock.milliseconds();
  Context context = engine.create_context();
  NamedTensors outputs;
  context.run(inputs, outputs);
  const double first_result = clock.milliseconds();
  const int64_t before = allocation_count();
  for (int call = 0; call < 3; ++call) context.run(inputs, outputs);
  const int64_t allocations = allocation_count() - before;
  fmt::print(
      "loaded and planned in {:.0f} ms, first result at {:.0f} ms, {} allocations in the next 3 calls\n",
      loading, first_result, allocations);
}

bool serve(const std::string& path, const DeviceOptions& device) {
  // This one starts the device, and brings the file into the page cache.
  const Engine engine(path, device);
  if (!engine.shape_range()) fail_input("{}: this is no engine; make one with `octavo build`", path);
  time_loading(path, device, engine);
  if (!engine.gpu()) return true;

  bool same = true;
  for (const bool pinned : {false, true}) {
    for (const int threads : {1, kThreads}) same &= time_threads(engine, threads, pinned);
  }
  watch_memory(engine);
  return same;
}

}  // namespace
}  // namespace octavo::bench

int main(int count, char** arguments) {
  try {
    if (count < 2 || count > 3) octavo::fail_input("usage: bench_serving ENGINE.octavo [DEVICE]");
    return octavo::bench::serve(arguments[1], {count == 3 ? arguments[2] : "auto"}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputc('\n', stderr);
    return 2;
  }
}
