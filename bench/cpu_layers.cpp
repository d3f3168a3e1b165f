// Times INT8 layers of well-known networks on the CPU back end, each alone with warm caches, against the
// measured rate of the multiplying instruction.
//
//   bench_cpu_layers [NETWORK [BATCH [THREADS]]]      NETWORK: resnet50 vit_b mobilenet yolox fsrcnn all

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "backends/cpu/backend.h"
#include "backends/cpu/platform/peak.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "octavo/error.h"
#include "runtime/weight_cache.h"

namespace {

using namespace octavo;
using namespace octavo::ir;
using namespace octavo::runtime;

enum Trait : unsigned { kFullRange = 1, kResidual = 2, kDepthwise = 4, kTransposed = 8, kFloatOutput = 16 };

struct Case {
  std::string_view network;
  /// How often the network has it.
  int count;
  /// A height of 1 is a matrix product.
  int64_t height, width, inputs, outputs, kernel, stride;
  unsigned traits = 0;
  ActivationKind activation = ActivationKind::Clamp;
};

using enum ActivationKind;

constexpr Case kCases[]{
    {"resnet50", 1, 224, 224, 3, 64, 7, 2, kFullRange},
    {"resnet50", 1, 56, 56, 64, 64, 1, 1},
    {"resnet50", 3, 56, 56, 64, 64, 3, 1},
    {"resnet50", 4, 56, 56, 64, 256, 1, 1, kResidual},
    {"resnet50", 2, 56, 56, 256, 64, 1, 1},
    {"resnet50", 1, 56, 56, 256, 128, 1, 1},
    {"resnet50", 1, 56, 56, 128, 128, 3, 2},
    {"resnet50", 1, 56, 56, 256, 512, 1, 2},
    {"resnet50", 4, 28, 28, 128, 512, 1, 1, kResidual},
    {"resnet50", 3, 28, 28, 512, 128, 1, 1},
    {"resnet50", 3, 28, 28, 128, 128, 3, 1},
    {"resnet50", 1, 28, 28, 512, 256, 1, 1},
    {"resnet50", 1, 28, 28, 256, 256, 3, 2},
    {"resnet50", 1, 28, 28, 512, 1024, 1, 2},
    {"resnet50", 6, 14, 14, 256, 1024, 1, 1, kResidual},
    {"resnet50", 5, 14, 14, 1024, 256, 1, 1},
    {"resnet50", 5, 14, 14, 256, 256, 3, 1},
    {"resnet50", 1, 14, 14, 1024, 512, 1, 1},
    {"resnet50", 1, 14, 14, 512, 512, 3, 2},
    {"resnet50", 1, 14, 14, 1024, 2048, 1, 2},
    {"resnet50", 3, 7, 7, 512, 2048, 1, 1, kResidual},
    {"resnet50", 2, 7, 7, 2048, 512, 1, 1},
    {"resnet50", 2, 7, 7, 512, 512, 3, 1},
    {"vit_b", 12, 1, 197, 768, 2304, 1, 1, kFullRange | kFloatOutput, Identity},
    {"vit_b", 12, 1, 197, 768, 768, 1, 1, kFullRange | kFloatOutput, Identity},
    {"vit_b", 12, 1, 197, 768, 3072, 1, 1, kFullRange, Gelu},
    {"vit_b", 12, 1, 197, 3072, 768, 1, 1, kFullRange | kFloatOutput, Identity},
    {"mobilenet", 1, 224, 224, 3, 32, 3, 2, kFullRange},
    {"mobilenet", 1, 112, 112, 32, 32, 3, 1, kDepthwise},
    {"mobilenet", 1, 112, 112, 32, 16, 1, 1, 0, Identity},
    {"mobilenet", 1, 112, 112, 16, 96, 1, 1, kFullRange},
    {"mobilenet", 1, 112, 112, 96, 96, 3, 2, kDepthwise},
    {"mobilenet", 2, 56, 56, 24, 144, 1, 1, kFullRange},
    {"mobilenet", 1, 56, 56, 144, 144, 3, 1, kDepthwise},
    {"mobilenet", 1, 56, 56, 144, 24, 1, 1, kResidual, Identity},
    {"mobilenet", 4, 14, 14, 64, 384, 1, 1, kFullRange},
    {"mobilenet", 4, 14, 14, 384, 384, 3, 1, kDepthwise},
    {"mobilenet", 3, 7, 7, 960, 160, 1, 1, kResidual, Identity},
    {"yolox", 1, 208, 208, 12, 16, 3, 1, kFullRange, Silu},
    {"yolox", 1, 208, 208, 16, 16, 3, 2, kFullRange | kDepthwise, Silu},
    {"yolox", 4, 104, 104, 32, 16, 1, 1, kFullRange, Silu},
    {"yolox", 4, 52, 52, 64, 64, 3, 1, kFullRange | kDepthwise, Silu},
    {"yolox", 6, 52, 52, 64, 64, 1, 1, kFullRange, Silu},
    {"fsrcnn", 1, 224, 224, 3, 56, 5, 1, 0, PRelu},
    {"fsrcnn", 1, 224, 224, 56, 12, 1, 1, kFullRange, PRelu},
    {"fsrcnn", 4, 224, 224, 12, 12, 3, 1, kFullRange, PRelu},
    {"fsrcnn", 1, 224, 224, 12, 56, 1, 1, kFullRange, PRelu},
    {"fsrcnn", 1, 224, 224, 56, 3, 9, 2, kFullRange | kTransposed | kFloatOutput, Identity},
};

Program program_of(const Case& test, int64_t batch) {
  const bool transposed = test.traits & kTransposed;
  const auto window = [&](int64_t size) {
    const int64_t output = transposed ? size * test.stride : ceil_div(size, test.stride);
    return Window{size, output, test.kernel, test.stride, 1, test.kernel / 2, test.kernel / 2};
  };
  const ConvGeometry geometry{batch,
                              test.inputs,
                              test.outputs,
                              test.traits & kDepthwise ? test.inputs : 1,
                              window(test.height),
                              window(test.width),
                              transposed};
  // AVX2's speed depends on the weights. These are spread as a trained network's are.
  constexpr double kSpread = 26;
  Tensor weights(DType::Int8, {test.outputs * geometry.group_inputs() * geometry.taps()});
  Random random(1);
  for (int8_t& weight : weights.values<int8_t>())
    weight = round_to_int8(static_cast<float>(kSpread * random.normal()));

  Program program;
  Value input = channel_value("input", DType::Int8, {batch, test.inputs, test.height, test.width}, 1);
  if (!(test.traits & kFullRange)) input.lowest = 0;
  const auto add_result = [&](DType type) {
    return program.add(channel_value(
        "result", type, {batch, test.outputs, geometry.height.output, geometry.width.output}, 1));
  };
  Epilogue epilogue{.multiplier = std::vector(test.outputs, 1e-4f),
                    .bias = std::vector(test.outputs, 0.5f),
                    .activation = {test.activation, 0, INFINITY},
                    .slope = std::vector(test.outputs, 0.1f),
                    .outputs = {{add_result(test.traits & kFloatOutput ? DType::Float32 : DType::Int8)}}};
  if (test.traits & kResidual) epilogue.combine = Combine::Add, epilogue.operand = add_result(DType::Int8);
  program.layers.push_back(
      {.work = ConvLayer{program.add(input), geometry,
                         view_weights(weights, WeightOrder::OutputsFirst, geometry), epilogue},
       .macs = geometry.macs()});
  return program;
}

struct Times {
  double pack_ms = 0, run_ms = INFINITY;
};

Times time_layer(const Backend& backend, const Program& program) {
  WeightCache cache(backend);
  const Stopwatch packing;
  const auto kernel = backend.tactics(program, 0).front().make(cache);
  Times times{.pack_ms = packing.milliseconds()};

  std::vector<Buffer> buffers;
  std::vector<std::byte*> addresses;
  Random random(2);
  for (const Value& value : program.values) {
    addresses.push_back(buffers.emplace_back(backend.allocate(value.byte_size())).data());
    std::generate_n(addresses.back(), value.byte_size(),
                    [&] { return static_cast<std::byte>(random.bits() & 0x7f); });
  }
  const Buffer workspace = backend.allocate(kernel->workspace_bytes());
  const auto stream = backend.open_stream();
  const Stopwatch clock;
  for (int runs = 0; runs < 4 || clock.milliseconds() < 15; ++runs)
    times.run_ms =
        std::min(times.run_ms, stream->time([&] { kernel->run({*stream, addresses, workspace.data()}); }));
  return times;
}

void report(std::string_view network, int64_t batch) {
  const auto backend = cpu::open_backend();
  const cpu::Peak peak = cpu::measure_peak(backend->description());
  const double ceiling = peak.giga_macs * thread_count();
  fmt::print("{}; batch {}, {} threads; {} alone gives {:.0f} GMAC/s\n", backend->description(), batch,
             thread_count(), peak.instruction, ceiling);
  double run_ms = 0, pack_ms = 0;
  for (const Case& test : kCases) {
    if (network != "all" && network != test.network) continue;
    const Program program = program_of(test, batch);
    const Times times = time_layer(*backend, program);
    const double rate = static_cast<double>(program.layers[0].macs) / times.run_ms / 1e6;
    fmt::print("{:9} {:2} x {:3}x{:<3} {:4} > {:<4} k{} s{} {:2} {:9.1f} us {:6.0f} GMAC/s {:3.0f}%\n",
               test.network, test.count, test.height, test.width, test.inputs, test.outputs, test.kernel,
               test.stride, test.traits & kDepthwise ? "dw" : "", 1e3 * times.run_ms, rate,
               ceiling > 0 ? 100 * rate / ceiling : 0);
    run_ms += test.count * times.run_ms;
    pack_ms += test.count * times.pack_ms;
  }
  fmt::print("in all {:.2f} ms, and {:.0f} ms to pack\n", run_ms, pack_ms);
}

}  // namespace

int main(int count, char** arguments) try {
  const std::string_view network = count > 1 ? arguments[1] : "all";
  const int64_t batch = count > 2 ? parse_integer(arguments[2]).value_or(0) : 1;
  const int64_t threads = count > 3 ? parse_integer(arguments[3]).value_or(-1) : 0;
  if (batch < 1 || threads < 0 ||
      (network != "all" && std::ranges::count(kCases, network, &Case::network) == 0)) {
    fmt::print(stderr,
               "usage: bench_cpu_layers [resnet50|vit_b|mobilenet|yolox|fsrcnn|all [BATCH [THREADS]]]\n");
    return 2;
  }
  set_thread_count(static_cast<int>(threads));
  report(network, batch);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
