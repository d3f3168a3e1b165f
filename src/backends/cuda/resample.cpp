#include "backends/cuda/kernels/resample.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "runtime/weight_cache.h"

namespace octavo::cuda {
namespace {

class ResampleKernel final : public InstanceKernel {
 public:
  ResampleKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache)
      : InstanceKernel(std::move(code), cursor.device),
        layer_(*cursor.layer<ir::ResampleLayer>()),
        epilogue_(cursor.program, layer_.epilogue, cache),
        row_taps_(cache.copy_of(std::as_bytes(std::span(layer_.height.taps)))),
        column_taps_(cache.copy_of(std::as_bytes(std::span(layer_.width.taps)))) {
    const auto axis = [](const ir::ResampleLayer::Axis& from, const runtime::Buffer& taps) {
      return ResampleArgs::Axis{static_cast<int>(from.input), Divisor(from.output),
                                taps.data<ir::ResampleTap>()};
    };
    const ir::Value& input = cursor.program[layer_.input];
    const int64_t runs = ceil_div(input.channels(), ResampleForm::kRun),
                  across = layer_.batch * layer_.width.output * runs;
    // Bands are as tall as leaves each multiprocessor a few waves of threads.
    const int64_t lines = std::clamp<int64_t>(
                      across * layer_.height.output / (2048 * cursor.device.multiprocessors), 1, 16),
                  bands = ceil_div(layer_.height.output, lines);
    args_ = {.input = runtime::operand_args(input),
             .items = static_cast<int>(across * bands),
             .channels = static_cast<int>(input.channels()),
             .lines = static_cast<int>(lines),
             .bands = Divisor(bands),
             .runs = Divisor(runs),
             .height = axis(layer_.height, row_taps_),
             .width = axis(layer_.width, column_taps_)};
  }

  void run(const runtime::Launch& launch) const override {
    ResampleArgs args = args_;
    args.input.data = launch.address(layer_.input);
    args.epilogue = epilogue_.bind(launch);
    function_.launch(Stream::of(launch), grid_for_items(args.items), &args);
  }

 private:
  const ir::ResampleLayer& layer_;
  runtime::LoadedEpilogue epilogue_;
  runtime::Buffer row_taps_, column_taps_;
  ResampleArgs args_;
};

}  // namespace

void offer_resample(const LayerCursor& cursor, Tactics& tactics) {
  const auto* layer = cursor.layer<ir::ResampleLayer>();
  // More taps would not stay in the registers.
  if (!layer || layer->height.tap_count * layer->width.tap_count > 4) return;
  const ResampleForm form{static_cast<int>(layer->height.tap_count), static_cast<int>(layer->width.tap_count),
                          form_of(cursor.program[layer->input], ResampleForm::kRun),
                          form_in_runs(cursor.program, layer->epilogue, ResampleForm::kRun)};
  tactics.push_back(make_instance_tactic<ResampleKernel>(
      "resample by columns", 1, instance_text("kernels/resample.jit.cuh", "Resample", form),
      {kItemThreads, 0, ResampleForm::kBlocks}, cursor));
}

}  // namespace octavo::cuda
