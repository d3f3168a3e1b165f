#include <algorithm>
#include <array>

#include "backends/cpu/conv/pixel_blocks.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/region/finish_rows.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

// The taps of one output position that are inside the image, and the count that an average divides by.
struct PoolSpan {
  int64_t first = 0;
  int64_t count = 0;
  int64_t divisor = 0;
};

std::vector<PoolSpan> pool_spans(const Window& window, bool with_padding) {
  std::vector<PoolSpan> spans(window.output);
  for (int64_t position = 0; position < window.output; ++position) {
    PoolSpan& span = spans[position];
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      if (const int64_t source = window.source(position, tap); source >= 0 && span.count++ == 0)
        span.first = source;
    }
    span.divisor = averaged_taps(window, position, with_padding);
  }
  return spans;
}

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Setting& setting, const PoolLayer& pool)
      : routines_(setting.routines),
        pool_(pool),
        input_(operand_args(setting.program[pool.input])),
        channels_(setting.program[pool.input].channels()),
        rows_(pool_spans(pool.height, pool.kind == PoolLayer::Kind::AverageWithPadding)),
        columns_(pool_spans(pool.width, pool.kind == PoolLayer::Kind::AverageWithPadding)),
        epilogue_(setting.program, pool.epilogue, setting.cache) {}

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    parallel_for_blocks(pool_.batch * pool_.height.output * pool_.width.output, channels_,
                        [&](const Block& block) { run_block(launch.address(pool_.input), epilogue, block); });
  }

 private:
  void run_block(const std::byte* input, const EpilogueArgs& epilogue, Block block) const {
    alignas(64) std::array<float, kBlockPixels * kBlockChannels> sums;
    const Window &height = pool_.height, &width = pool_.width;
    const bool is_max = pool_.kind == PoolLayer::Kind::Max;
    const int64_t size = byte_width(input_.element), pixel_step = input_.pitch * size;
    PoolWindow window{.element = input_.element,
                      .zero_point = input_.zero_point,
                      .row_step = height.dilation * width.input * pixel_step,
                      .column_step = width.dilation * pixel_step,
                      .channel_count = block.channel_count};
    int64_t x = block.first_row % width.output, y = block.first_row / width.output % height.output;
    int64_t image = block.first_row / width.output / height.output;
    for (int64_t i = 0; i < block.row_count; ++i) {
      const PoolSpan &row = rows_[y], &column = columns_[x];
      window.first = input + ((image * height.input + row.first) * width.input + column.first) * pixel_step +
                     block.first_channel * size;
      window.height = row.count;
      window.width = column.count;
      if (is_max) {
        routines_.window_max(window, reinterpret_cast<std::byte*>(sums.data()) + i * kBlockChannels * size);
      } else {
        routines_.window_average(window, static_cast<float>(row.divisor * column.divisor),
                                 &sums[i * kBlockChannels]);
      }
      if (++x < width.output) continue;
      x = 0;
      if (++y < height.output) continue;
      y = 0;
      ++image;
    }
    block.sums = sums.data();
    block.element = is_max ? input_.element : Element::Float32;
    block.zero_point = input_.zero_point;
    routines_.finish(epilogue, block);
  }

  const Routines& routines_;
  const PoolLayer& pool_;
  OperandArgs input_;
  int64_t channels_;
  std::vector<PoolSpan> rows_, columns_;
  LoadedEpilogue epilogue_;
};

}  // namespace

KernelPointer make_pool(const Setting& setting, const PoolLayer& layer) {
  return std::make_unique<PoolKernel>(setting, layer);
}

}  // namespace octavo::cpu
