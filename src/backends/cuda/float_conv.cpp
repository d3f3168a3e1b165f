#include "backends/cuda/kernels/float_conv.h"

#include "backends/cuda/plan/effort.h"
#include "backends/cuda/tactics.h"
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

}  // namespace octavo::cuda
