#include "backends/cuda/kernels/float_conv.h"

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/plan/effort.h"
#include "backends/cuda/weights.h"
#include "base/error.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cuda {
namespace {

constexpr const char* kFloatConvName = "float loops";

runtime::Buffer pack_outputs_last(const ir::ConvLayer& conv, const ConvProblem& problem,
                                  runtime::WeightCache& cache) {
  return cache.packed("cuda outputs last 1 " + problem.tap_key(), conv.weights.digest, [&] {
    const ConvShape& shape = problem.shape;
    const size_t pitch = round_up(shape.columns, 4);
    const float* weights = conv.weights.tensor.values<float>().data();
    std::vector<std::byte> bytes(pitch * shape.taps() * shape.group_inputs * sizeof(float));
    for (int line = 0; line < shape.taps() * shape.group_inputs; ++line) {
      const int64_t tap = problem.layer_tap(line / shape.group_inputs);
      for (int channel = 0; tap >= 0 && channel < shape.columns; ++channel) {
        const auto [group, output] = shape.group_outputs.divide(channel);
        reinterpret_cast<float*>(bytes.data())[line * pitch + channel] =
            weights[conv.weights.index(group, output, line % shape.group_inputs, tap)];
      }
    }
    return bytes;
  });
}

class FloatConv final : public runtime::Kernel {
 public:
  FloatConv(const LayerCursor& cursor, runtime::WeightCache& cache)
      : conv_(*cursor.conv(DType::Float32)),
        input_(runtime::operand_args(cursor.program[conv_.input])),
        epilogue_(cursor.program, conv_.epilogue, cache) {
    for (const ConvProblem& problem : conv_problems(conv_.geometry))
      phases_.emplace_back(problem.shape, pack_outputs_last(conv_, problem, cache));
  }

  std::string name() const override { return kFloatConvName; }

  void run(const runtime::Launch& launch) const override {
    ir::OperandArgs input = input_;
    input.data = launch.address(conv_.input);
    for (const auto& [shape, weights] : phases_) {
      const int quads = ceil_div(shape.columns, 4);
      Stream::of(launch).launch(
          float_conv_kernel(), grid_for_items(int64_t{quads} * ceil_div(shape.rows, kFloatConvRows)),
          FloatConvArgs{shape, input, weights.data<float>(), Divisor(quads), epilogue_.bind(launch)});
    }
  }

 private:
  const ir::ConvLayer& conv_;
  ir::OperandArgs input_;
  runtime::LoadedEpilogue epilogue_;
  std::vector<std::pair<ConvShape, runtime::Buffer>> phases_;
};

class FloatDepthwiseKernel final : public InstanceKernel {
 public:
  FloatDepthwiseKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, int pixels)
      : InstanceKernel(std::move(code), cursor.device),
        conv_(*cursor.conv(DType::Float32)),
        epilogue_(cursor.program, conv_.epilogue, cache) {
    const ir::ConvGeometry& g = conv_.geometry;
    const ConvProblem problem = conv_problems(g)[0];
    const int64_t quads = ceil_div(g.output_channels, 4), strips = ceil_div(g.width.output, pixels);
    weights_ = pack_outputs_last(conv_, problem, cache);
    args_ = {{problem.shape, runtime::operand_args(cursor.program[conv_.input]), weights_.data<float>(),
              Divisor(quads)},
             Divisor(strips),
             static_cast<int>(g.batch * g.height.output * strips * quads)};
  }

  void run(const runtime::Launch& launch) const override {
    constexpr int kThreads = FloatDepthwiseForm::kThreads;
    FloatDepthwiseArgs args = args_;
    args.conv.input.data = launch.address(conv_.input);
    args.conv.epilogue = epilogue_.bind(launch);
    function_.launch(Stream::of(launch), {dim3(ceil_div(args.items, kThreads)), kThreads}, &args);
  }

 private:
  const ir::ConvLayer& conv_;
  runtime::LoadedEpilogue epilogue_;
  runtime::Buffer weights_;
  FloatDepthwiseArgs args_;
};

// A thread finds its place, converts each element that it loads, multiplies, and finishes its results.
double depthwise_instructions(const ir::ConvGeometry& g, int pixels) {
  constexpr int64_t kForThread = 200, kForLoad = 8, kForResult = 8;
  const int64_t threads =
      g.batch * g.height.output * ceil_div(g.width.output, pixels) * ceil_div(g.output_channels, 4);
  const int64_t loads = g.height.kernel * ((pixels - 1) * g.width.stride + g.width.kernel);
  return static_cast<double>(
      threads * (kForThread + kForLoad * loads + 3 * g.taps() + 4 * pixels * (g.taps() + kForResult)));
}

}  // namespace

std::unique_ptr<runtime::Kernel> make_float_conv(const LayerCursor& cursor, runtime::WeightCache& cache) {
  return std::make_unique<FloatConv>(cursor, cache);
}

void offer_float_conv(const LayerCursor& cursor, Tactics& tactics) {
  const ir::ConvLayer* conv = cursor.conv(DType::Float32);
  if (!conv) return;
  // With no tile in shared memory, it waits for its loads. A depthwise layer also finds an address for each.
  const double macs_per_cycle = conv->geometry.group_inputs() == 1 ? 0.02 : 0.125;
  tactics.push_back(priced(make_tactic<FloatConv>(kFloatConvName, 1, cursor),
                           effort_on_lanes(cursor.device, conv->geometry, macs_per_cycle)));
}

void offer_float_depthwise(const LayerCursor& cursor, Tactics& tactics) {
  constexpr int kMostTaps = 49;
  const ir::ConvLayer* conv = cursor.conv(DType::Float32);
  if (!conv) return;
  const ir::ConvGeometry& g = conv->geometry;
  if (!is_depthwise(g) || g.taps() > kMostTaps || g.width.dilation > 1 || g.width.stride > 2) return;
  const ir::Value& input = cursor.program[conv->input];
  // The widest strips are of 7 or 8 pixels, whichever fill a line better.
  const int widest = round_up(g.width.output, 7) < round_up(g.width.output, 8) ? 7 : 8;
  for (const int pixels : {g.width.stride == 1 ? widest : 0, 4, 1}) {
    if (pixels == 0) continue;
    const FloatDepthwiseForm form{.window_height = static_cast<int>(g.height.kernel),
                                  .window_width = static_cast<int>(g.width.kernel),
                                  .stride = static_cast<int>(g.width.stride),
                                  .pixels = pixels,
                                  .pitch = static_cast<int>(input.pitch),
                                  .input = form_of(input, 4),
                                  .epilogue = form_in_runs(cursor.program, conv->epilogue, 4)};
    const double instructions = depthwise_instructions(g, pixels);
    tactics.push_back(priced(make_instance_tactic<FloatDepthwiseKernel>(
                                 fmt::format("float depthwise 1x{}", pixels), 1,
                                 instance_text("kernels/float_depthwise.jit.cuh", "FloatDepthwise", form),
                                 {FloatDepthwiseForm::kThreads}, cursor, pixels),
                             {cursor.device.milliseconds(instructions, cursor.device.fp32_macs)}));
  }
}

}  // namespace octavo::cuda
