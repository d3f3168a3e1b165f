#include "octavo/bench.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>

#include "api/image_input.h"
#include "api/kernel_profile.h"
#include "api/model_settings.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "compiler/split_tail.h"
#include "engine/context.h"
#include "engine/engine_file.h"
#include "engine/shape_draw.h"
#include "runtime/rated_device.h"
#include "tasks/batch_axis.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo {
namespace {

// Noise, because some hardware runs faster on zeros. Wider integers may be indices, so they stay 0.
NamedTensors noise_for(const engine::Engine& model, const NamedShapes& shapes) {
  Random random(0);
  NamedTensors inputs;
  for (const Port& port : model.graph().inputs) {
    Tensor noise(DType::Float32, shapes.at(port.name));
    const double high = is_float(port.type) ? 2 : is_8_bit(port.type) ? 127 : 0;
    for (float& value : noise.values<float>())
      value = static_cast<float>(random.uniform(is_float(port.type) ? -high : 0, high));
    inputs[port.name] = cast(noise, port.type);
  }
  return inputs;
}

Latency summarise_latency(std::vector<double> times) {
  std::ranges::sort(times);
  const auto count = static_cast<double>(times.size());
  const auto percentile = [&](double share) {
    return times[static_cast<size_t>(std::ceil(share * count)) - 1];
  };
  return {std::accumulate(times.begin(), times.end(), 0.0) / count, percentile(0.5), percentile(0.95),
          percentile(0.99)};
}

double time_call(engine::Context& context, NamedTensors& outputs) {
  allow_interrupt();
  runtime::Executor& executor = context.executor();
  const double planned = executor.stream().time([&] { executor.enqueue(); });
  if (!executor.plan().tail || compiler::only_trims(*executor.plan().tail)) return planned;
  const Stopwatch clock;
  context.download(outputs);
  return planned + clock.milliseconds();
}

// Returns the milliseconds of the last call.
double warm_up(engine::Context& context, const NamedTensors& inputs, std::optional<int64_t> calls) {
  constexpr double kWarmUpSeconds = 0.3;
  NamedTensors outputs;
  context.run(inputs, outputs);
  const Stopwatch clock;
  double last = time_call(context, outputs);
  for (int64_t i = 1; calls ? i < *calls : clock.seconds() < kWarmUpSeconds; ++i)
    last = time_call(context, outputs);
  return last;
}

// The input whose first axis counts samples. Without one, a call takes a single sample.
const Port* batched_input(const Graph& model) {
  const std::set<std::string> unbatched = tasks::unbatched_inputs(model, 0);
  const auto found =
      std::ranges::find_if(model.inputs, [&](const Port& input) { return !unbatched.contains(input.name); });
  return found == model.inputs.end() ? nullptr : &*found;
}

double samples_in(const NamedShapes& shapes, const Port* batched) {
  return batched && !shapes.at(batched->name).empty() ? static_cast<double>(shapes.at(batched->name)[0]) : 1;
}

std::launch launch_policy(const BenchOptions& options) {
  return options.streams > 1 ? std::launch::async : std::launch::deferred;
}

Timing time_model(const std::shared_ptr<engine::Engine>& model, const NamedShapes& shapes,
                  const BenchOptions& options) {
  const NamedTensors inputs = noise_for(*model, shapes);
  std::list<engine::Context> contexts;
  double rough = 0;
  for (int i = 0; i < options.streams; ++i)
    rough = warm_up(contexts.emplace_back(model), inputs, options.warmup);
  constexpr double kMeasureMilliseconds = 1000;
  Timing timing{.iterations = options.iterations.value_or(static_cast<int64_t>(
                    std::clamp(kMeasureMilliseconds / std::max(rough, 1e-3), 10.0, 10000.0)))};

  const auto measure = [&](engine::Context* context) {
    NamedTensors outputs;
    std::vector<double> times(timing.iterations);
    for (double& time : times) time = time_call(*context, outputs);
    return times;
  };
  const Stopwatch wall;
  std::vector<std::future<std::vector<double>>> streams;
  for (engine::Context& context : contexts)
    streams.push_back(std::async(launch_policy(options), measure, &context));
  std::vector<double> times;
  for (auto& stream : streams) std::ranges::copy(stream.get(), std::back_inserter(times));
  timing.latency_ms = summarise_latency(times);
  const double calls_a_second =
      options.streams > 1 ? static_cast<double>(times.size()) / wall.seconds() : 1e3 / timing.latency_ms.mean;
  timing.throughput = calls_a_second * samples_in(shapes, batched_input(model->graph()));

  NamedTensors outputs;
  times.resize(ceil_div(timing.iterations, 4));
  for (double& time : times) {
    const Stopwatch clock;
    contexts.front().run(inputs, outputs);
    time = clock.milliseconds();
  }
  timing.host_latency_ms = summarise_latency(times);
  if (options.profile) timing.profile = api::profile_kernels(contexts.front());
  return timing;
}

struct VariedCall {
  NamedShapes shapes;
  double planning_ms, device_ms, first_ms, repeated_ms;
};

// Nothing if the model refuses the shapes that are drawn, and later ones are coarser.
std::optional<VariedCall> time_varied_call(engine::Context& context, engine::ShapeDraw& draw) {
  engine::Engine& model = context.engine();
  const NamedShapes shapes = draw.next();
  std::optional<NamedShapes> output_shapes;
  VariedCall call{shapes};
  try {
    const Stopwatch clock;
    output_shapes = model.output_shapes(shapes);
    call.planning_ms = clock.milliseconds();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput) throw;
    if (draw.coarsen()) return std::nullopt;
    fail_input("--vary drew {}, which the model does not take: {}", format_named_shapes(shapes),
               error.what());
  }
  const NamedTensors inputs = noise_for(model, shapes);
  NamedTensors outputs;
  for (double* time : {&call.first_ms, &call.repeated_ms}) {
    // Both calls find the same memory for their outputs: mapped already, and not yet written by a call.
    for (const Port& port : model.graph().outputs) {
      if (!output_shapes) break;
      Tensor& output = outputs[port.name] = Tensor(port.type, output_shapes->at(port.name));
      std::ranges::fill(output.bytes(), std::byte{1});
    }
    const Stopwatch clock;
    context.run(inputs, outputs);
    *time = clock.milliseconds();
  }
  call.device_ms = time_call(context, outputs);
  return call;
}

Timing time_varied(const std::shared_ptr<engine::Engine>& model, const ShapeRange& range,
                   const BenchOptions& options) {
  constexpr int64_t kDefaultCalls = 200;
  Timing timing{.iterations = options.iterations.value_or(kDefaultCalls)};
  model->prepare_tuned_shapes();
  const auto measure = [&](int seed) {
    engine::Context context(model);
    // At the largest shapes, so that all of the context's memory has been touched.
    warm_up(context, noise_for(*model, range.max), options.warmup);
    engine::ShapeDraw draw(model->graph().inputs, range, seed);
    std::vector<VariedCall> calls;
    while (std::ssize(calls) < timing.iterations) {
      // All calls are drawn alike. A finer size that the model took by chance is none that it is meant for.
      if (const auto call = time_varied_call(context, draw)) {
        calls.push_back(*call);
      } else {
        calls.clear();
      }
    }
    return calls;
  };
  std::vector<std::future<std::vector<VariedCall>>> streams(options.streams);
  for (int i = 0; i < options.streams; ++i) streams[i] = std::async(launch_policy(options), measure, i);
  const Port* batched = batched_input(model->graph());
  std::vector<double> device, host, repeated;
  for (auto& stream : streams) {
    double samples = 0, milliseconds = 0;
    for (const VariedCall& call : stream.get()) {
      device.push_back(call.planning_ms + call.device_ms);
      host.push_back(call.planning_ms + call.first_ms);
      repeated.push_back(call.repeated_ms);
      samples += samples_in(call.shapes, batched);
      milliseconds += device.back();
    }
    timing.throughput += 1e3 * samples / milliseconds;
  }
  timing.latency_ms = summarise_latency(device);
  timing.host_latency_ms = summarise_latency(host);
  timing.repeated_host_latency_ms = summarise_latency(repeated);
  return timing;
}

const ShapeRange& range_to_vary(const engine::Engine& model, const BenchOptions& options) {
  if (options.profile || !options.shapes.empty())
    fail_input("--vary draws its own shapes, so it cannot go with --shapes or --profile");
  const auto& range = model.options().range;
  if (!range || range->min == range->max)
    fail_input("{}: --vary needs an engine that was built with --min-shapes and --max-shapes", options.model);
  return *range;
}

}  // namespace

Benchmark bench(const BenchOptions& options) {
  constexpr int64_t kMostCalls = 10'000'000, kMostStreams = 64;
  if (options.iterations && (*options.iterations < 1 || *options.iterations > kMostCalls))
    fail_input("--iterations must be 1 to {}, not {}", kMostCalls, *options.iterations);
  if (options.warmup && *options.warmup < 0)
    fail_input("--warmup must be 0 or more, not {}", *options.warmup);
  if (options.streams < 1 || options.streams > kMostStreams)
    fail_input("--streams must be 1 to {}, not {}", kMostStreams, options.streams);
  const auto device = engine::open_device(options.device);
  const auto [model, reference] = api::open_with_reference(options.model, options.reference, device);

  if (options.vary) {
    const ShapeRange& range = range_to_vary(*model, options);
    Benchmark varied{
        .device = device->label(), .shapes = range.max, .timing = time_varied(model, range, options)};
    if (reference) varied.reference = time_varied(reference, range, options);
    return varied;
  }
  Benchmark result{.device = device->label(), .shapes = api::shapes_for(*model, options.shapes)};
  // Plans first, so that a shape that is out of range is refused before memory is spent on it.
  model->plan(result.shapes);
  if (reference) reference->plan(api::shapes_for(*reference, result.shapes));
  result.timing = time_model(model, result.shapes, options);
  if (reference) result.reference = time_model(reference, result.shapes, options);
  if (const auto* rated = dynamic_cast<const runtime::RatedDevice*>(&device->backend());
      rated && options.profile) {
    const auto [int8_tops, gigabytes_per_second] = rated->peak_rates();
    result.limits = {int8_tops, gigabytes_per_second};
  }
  return result;
}

}  // namespace octavo
