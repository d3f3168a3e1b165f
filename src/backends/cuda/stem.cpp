#include "backends/cuda/kernels/stem.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/stem_layers.h"
#include "backends/cuda/weights.h"

namespace octavo::cuda {
namespace {

// The geometry of the launch, with the largest tile that fits and still fills the GPU.
StemArgs plan_stem(const LayerCursor& cursor, const StemLayers& layers) {
  const ir::ConvGeometry& g = layers.conv->geometry;
  const auto pool_axis = [&](ir::Window ir::PoolLayer::* window, int64_t size) {
    return axis_of(layers.pool ? layers.pool->*window : ir::Window{size, size});
  };
  StemArgs args{.shape = conv_problems(g, 4)[0].shape,
                .input = layers.image(cursor.program),
                .pools = layers.pool != nullptr,
                .pool_height = pool_axis(&ir::PoolLayer::height, g.height.output),
                .pool_width = pool_axis(&ir::PoolLayer::width, g.width.output)};
  const int height = args.pool_height.output.value(), width = args.pool_width.output.value();
  const auto evened = [](int size, int most) { return ceil_div(size, ceil_div(size, std::max(most, 1))); };
  for (const auto& [conv_height, conv_width] : {std::pair{16, 32}, {8, 32}, {8, 16}}) {
    args.tile = {evened(height, conv_height / args.pool_height.stride),
                 Divisor(evened(width, conv_width / args.pool_width.stride))};
    args.conv = {args.pool_height.reach(args.tile.height),
                 Divisor(args.pool_width.reach(args.tile.width.value()))};
    args.patch = {args.shape.height.reach(args.conv.height),
                  Divisor(args.shape.width.reach(args.conv.width.value()))};
    args.tiles_down = Divisor(ceil_div(height, args.tile.height));
    args.tiles_across = Divisor(ceil_div(width, args.tile.width.value()));
    if (args.shared_bytes() <= cursor.device.shared_bytes_per_block &&
        g.batch * args.tiles_down.value() * args.tiles_across.value() >= cursor.device.multiprocessors)
      break;
  }
  return args;
}

class Stem final : public runtime::Kernel {
 public:
  Stem(const LayerCursor& cursor, runtime::WeightCache& cache, const StemLayers& layers)
      : layers_(layers),
        output_pitch_(static_cast<int>(cursor.program[layers.output()].pitch)),
        epilogue_(cursor.program, layers.conv->epilogue, cache,
                  layers.conv->epilogue.combine == ir::Combine::None ? EpilogueKind::Requantize
                                                                     : EpilogueKind::General),
        weights_(pack_panels(*layers.conv, conv_problems(layers.conv->geometry, 4)[0], epilogue_.quad_step(),
                             cache)),
        args_(plan_stem(cursor, layers)) {
    args_.weights = weights_.data<uint8_t>();
    cursor.device.allow_all_shared_memory(stem_kernel(epilogue_.is_general()).address);
  }

  void run(const runtime::Launch& launch) const override {
    StemArgs args = args_;
    args.input.data = launch.address(layers_.input());
    args.epilogue = epilogue_.bind(launch);
    args.epilogue.requantization.output = launch.address<uint8_t>(layers_.output());
    args.epilogue.requantization.output_pitch = output_pitch_;
    const dim3 blocks(layers_.conv->geometry.batch * args.tiles_down.value() * args.tiles_across.value(),
                      args.shape.padded_columns() / kFragmentColumns);
    Stream::of(launch).launch(stem_kernel(epilogue_.is_general()),
                              {blocks, kStemThreads, args.shared_bytes()}, args);
  }

 private:
  StemLayers layers_;
  int output_pitch_;
  LoadedConvEpilogue epilogue_;
  runtime::Buffer weights_;
  StemArgs args_;
};

}  // namespace

void offer_stem(const LayerCursor& cursor, Tactics& tactics) {
  for (const StemLayers& layers : match_stems(cursor)) {
    const int bytes = plan_stem(cursor, layers).shared_bytes();
    if (bytes <= cursor.device.shared_bytes_per_block)
      tactics.push_back(
          sized(make_tactic<Stem>(layers.name(), layers.count(), cursor, layers), {kStemThreads, bytes}));
  }
}

}  // namespace octavo::cuda
