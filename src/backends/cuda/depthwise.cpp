#include "backends/cuda/kernels/depthwise.h"

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/plan/effort.h"
#include "backends/cuda/weights.h"
#include "tensor/dtype.h"

namespace octavo::cuda {
namespace {

int64_t threads_of(const DepthwiseTile& tile, const ir::ConvGeometry& g) {
  return g.batch * ceil_div(g.height.output, tile.lines) * ceil_div(g.width.output, tile.pixels) *
         ceil_div(g.output_channels, 4);
}

class LoadedDepthwise {
 public:
  LoadedDepthwise(const LayerCursor& cursor, runtime::WeightCache& cache, const DepthwiseTile& tile)
      : conv_(*cursor.conv(DType::Int8)), epilogue_(cursor.program, conv_.epilogue, cache) {
    const ir::ConvGeometry& g = conv_.geometry;
    const int64_t quads = ceil_div(g.output_channels, 4), words = ceil_div(g.width.kernel, 4);
    weights_ = cache.packed("cuda depthwise 1", conv_.weights.digest, [&] {
      std::vector<std::byte> packed(g.height.kernel * words * quads * 16);
      for (int64_t c = 0; c < g.output_channels; ++c) {
        for (int64_t tap = 0; tap < g.taps(); ++tap) {
          const int64_t y = tap / g.width.kernel, x = tap % g.width.kernel;
          packed[((y * words + x / 4) * 4 * quads + c) * 4 + x % 4] =
              conv_.weights.tensor.bytes()[conv_.weights.index(c, 0, 0, tap)];
        }
      }
      return packed;
    });
    const std::optional<Saturation> saturation = saturation_of(cursor.program, conv_.epilogue);
    args_ = {.shape = conv_problems(g)[0].shape,
             .input = byte_input(cursor.program[conv_.input]),
             .weights = weights_.data<uint4>(),
             .words_per_tap_row = static_cast<int>(words),
             .items = static_cast<int>(threads_of(tile, g)),
             .bands = Divisor(ceil_div(g.height.output, tile.lines)),
             .strips = Divisor(ceil_div(g.width.output, tile.pixels)),
             .quads = Divisor(quads),
             .requantizes = saturation && conv_.epilogue.combine == ir::Combine::None,
             .saturation = saturation.value_or(Saturation::Signed)};
  }

  Grid grid() const { return {dim3(ceil_div(args_.items, kDepthwiseThreads)), kDepthwiseThreads}; }

  DepthwiseArgs bind(const runtime::Launch& launch) const {
    DepthwiseArgs args = args_;
    args.input.data = launch.address<uint8_t>(conv_.input);
    args.epilogue = epilogue_.bind(launch);
    return args;
  }

 private:
  const ir::ConvLayer& conv_;
  runtime::LoadedEpilogue epilogue_;
  runtime::Buffer weights_;
  DepthwiseArgs args_;
};

class Depthwise final : public runtime::Kernel {
 public:
  Depthwise(const LayerCursor& cursor, runtime::WeightCache& cache, int tile)
      : layer_(cursor, cache, kDepthwiseTiles[tile]), kernel_(depthwise_kernel(tile)) {}

  void run(const runtime::Launch& launch) const override {
    Stream::of(launch).launch(kernel_, layer_.grid(), layer_.bind(launch));
  }

 private:
  LoadedDepthwise layer_;
  KernelEntry<DepthwiseArgs> kernel_;
};

class FormedDepthwise final : public InstanceKernel {
 public:
  FormedDepthwise(Code code, const LayerCursor& cursor, runtime::WeightCache& cache,
                  const DepthwiseTile& tile)
      : InstanceKernel(std::move(code), cursor.device), layer_(cursor, cache, tile) {}

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    DepthwiseArgs args = layer_.bind(launch);
    args.backwards = stream.next_pass_is_backwards();
    function_.launch(stream, layer_.grid(), &args);
  }

 private:
  LoadedDepthwise layer_;
};

const ir::ConvLayer* depthwise_at(const LayerCursor& cursor) {
  const ir::ConvLayer* conv = cursor.conv(DType::Int8);
  return conv && is_depthwise(conv->geometry) ? conv : nullptr;
}

bool only_stores_quads(const ir::Program& program, const ir::Epilogue& epilogue) {
  const ir::Value& output = program[epilogue.outputs[0].value];
  return epilogue.combine == ir::Combine::None && epilogue.outputs.size() == 1 && output.pitch % 4 == 0 &&
         (is_8_bit(output.type) || output.channels() % 4 == 0);
}

bool suits_depthwise(const DepthwiseTile& tile, const ir::ConvGeometry& g) {
  return g.width.stride == tile.stride && g.width.dilation == 1 &&
         (!tile.window_width ||
          (g.height.kernel == tile.window_height && g.width.kernel == tile.window_width)) &&
         (tile.lines == 1 || (g.height.stride == tile.stride && g.height.dilation == 1));
}

// Large tiles share the most loads, and small ones give a small layer enough threads.
bool is_worth_timing(const DepthwiseTile& tile, const DeviceSpec& device, const ir::ConvGeometry& g) {
  const int width = static_cast<int>(g.width.output), results = tile.lines * tile.pixels;
  if (tile.pixels > 4 && tile.pixels != (round_up(width, 7) < round_up(width, 8) ? 7 : 8)) return false;
  const int64_t blocks = ceil_div(threads_of(tile, g), kDepthwiseThreads);
  return results > 4 ? 2 * blocks >= device.multiprocessors : blocks <= 8 * device.multiprocessors;
}

}  // namespace

void offer_depthwise(const LayerCursor& cursor, Tactics& tactics) {
  const ir::ConvLayer* conv = depthwise_at(cursor);
  if (!conv) return;
  for (int index = 0; index < std::ssize(kDepthwiseTiles); ++index) {
    const DepthwiseTile& tile = kDepthwiseTiles[index];
    if (!suits_depthwise(tile, conv->geometry) ||
        (tile.window_width && !only_stores_quads(cursor.program, conv->epilogue)))
      continue;
    const std::string name =
        tile.window_width ? fmt::format("depthwise {}x{}", tile.lines, tile.pixels) : "depthwise";
    // One dp4a does four products, and loads and shuffles take most of the other issue slots.
    tactics.push_back(priced(make_tactic<Depthwise>(name, 1, cursor, index),
                             effort_on_lanes(cursor.device, conv->geometry, tile.window_width ? 1 : 0.5)));
  }
}

void offer_formed_depthwise(const LayerCursor& cursor, Tactics& tactics) {
  // The code grows with the window, and a word has a bit for each pixel that a thread reads of a line.
  constexpr int kMostTaps = 81, kMostWidth = 17;
  const ir::ConvLayer* conv = depthwise_at(cursor);
  if (!conv) return;
  const ir::ConvGeometry& g = conv->geometry;
  if (g.taps() > kMostTaps || g.width.kernel > kMostWidth || g.width.stride > 2) return;
  // Fitted to the layers of MobileNetV3-L and EfficientNet-B0 on an H100.
  const double instructions = static_cast<double>(g.output_rows() * g.output_channels * (9 + g.taps()));
  const ByteInput input = byte_input(cursor.program[conv->input]);
  const EpilogueForm epilogue = form_in_runs(cursor.program, conv->epilogue, 4);
  for (const auto& [lines, pixels] : {std::pair{2, 8}, {2, 7}, {1, 8}, {1, 7}, {2, 4}, {1, 2}}) {
    const DepthwiseTile tile{static_cast<int>(g.width.stride), static_cast<int>(g.height.kernel),
                             static_cast<int>(g.width.kernel), lines, pixels};
    if (!suits_depthwise(tile, g) || (lines > 1 && g.height.kernel == 1)) continue;
    const DepthwiseForm form{tile, input.is_signed, input.pitch, epilogue};
    tactics.push_back(priced(make_instance_tactic<FormedDepthwise>(
                                 fmt::format("depthwise {}x{} formed", lines, pixels), 1,
                                 instance_text("kernels/depthwise.jit.cuh", "DepthwiseBlock", form),
                                 {kDepthwiseThreads, 0, tile.blocks_per_multiprocessor()}, cursor, tile),
                             {cursor.device.milliseconds(instructions, cursor.device.fp32_macs)}));
    tactics.back().is_worth_timing = is_worth_timing(tile, cursor.device, g);
  }
}

}  // namespace octavo::cuda
