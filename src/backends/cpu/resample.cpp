#include <array>

#include "backends/cpu/conv/pixel_blocks.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/region/finish_rows.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

class ResampleKernel final : public Kernel {
 public:
  ResampleKernel(const Setting& setting, const ResampleLayer& layer)
      : routines_(setting.routines),
        layer_(layer),
        input_(operand_args(setting.program[layer.input])),
        channels_(setting.program[layer.input].channels()),
        epilogue_(setting.program, layer.epilogue, setting.cache) {}

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    parallel_for_blocks(
        layer_.batch * layer_.height.output * layer_.width.output, channels_,
        [&](const Block& block) { run_block(launch.address(layer_.input), epilogue, block); });
  }

 private:
  void run_block(const std::byte* input, const EpilogueArgs& epilogue, Block block) const {
    alignas(64) std::array<float, kBlockPixels * kBlockChannels> sums;
    const ResampleLayer::Axis &height = layer_.height, &width = layer_.width;
    const int64_t size = byte_width(input_.element), pixel_step = input_.pitch * size;
    PoolWindow window{.element = input_.element,
                      .zero_point = input_.zero_point,
                      .height = height.tap_count,
                      .row_step = width.input * pixel_step,
                      .width = width.tap_count,
                      .column_step = pixel_step,
                      .channel_count = block.channel_count};
    for (int64_t i = 0; i < block.row_count;) {
      const int64_t line = (block.first_row + i) / width.output;
      const ResampleTap* rows = height.taps_of(line % height.output).data();
      window.first =
          input + line / height.output * height.input * window.row_step + block.first_channel * size;
      const int64_t x = (block.first_row + i) % width.output,
                    pixels = std::min(width.output - x, block.row_count - i);
      routines_.window_blend(window, rows, width.taps_of(x).data(), pixels, &sums[i * kBlockChannels],
                             kBlockChannels);
      i += pixels;
    }
    block.sums = sums.data();
    block.element = Element::Float32;
    routines_.finish(epilogue, block);
  }

  const Routines& routines_;
  const ResampleLayer& layer_;
  OperandArgs input_;
  int64_t channels_;
  LoadedEpilogue epilogue_;
};

}  // namespace

KernelPointer make_resample(const Setting& setting, const ResampleLayer& layer) {
  return std::make_unique<ResampleKernel>(setting, layer);
}

}  // namespace octavo::cpu
