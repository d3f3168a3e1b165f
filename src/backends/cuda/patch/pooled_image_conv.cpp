#include "backends/cuda/patch/pooled_image_conv.h"

#include <algorithm>

#include "backends/cuda/conv_problem.h"
#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/patch/steps.h"

namespace octavo::cuda {
namespace {

class PooledImageKernel final : public InstanceKernel {
 public:
  PooledImageKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache,
                    const StemLayers& layers, const PooledImageForm& form)
      : InstanceKernel(std::move(code), cursor.device),
        layers_(layers),
        output_pitch_(cursor.program[layers.output()].pitch),
        epilogue_(cursor.program, layers.conv->epilogue, cache) {
    const ir::ConvGeometry& g = layers.conv->geometry;
    std::vector<DepthEntry> depth(g.height.kernel * kStepDepth);
    for (int64_t at = 0; at < 4 * g.taps(); ++at)
      depth[at / 4 / g.width.kernel * kStepDepth + at % (4 * g.width.kernel)] = {at / 4, at % 4};
    weights_ = pack_steps(*layers.conv, depth, PooledImageForm::kColumns, form.epilogue, cache);
    args_ = {{.input = layers.image(cursor.program),
              .weights = weights_.data<uint32_t>(),
              .height = axis_of(g.height),
              .width = axis_of(g.width),
              .columns = static_cast<int>(g.output_channels),
              .tiles_across = Divisor(ceil_div(layers.pool->width.output, PooledImageForm::kTileWidth)),
              .tiles_down = Divisor(ceil_div(layers.pool->height.output, form.tile_height))},
             axis_of(layers.pool->height),
             axis_of(layers.pool->width)};
    grid_ = {dim3(g.batch * args_.conv.tiles_down.value() * args_.conv.tiles_across.value()),
             ImageConvForm::kThreads, form.shared_bytes()};
  }

  void run(const runtime::Launch& launch) const override {
    PooledImageArgs args = args_;
    args.conv.input.data = launch.address(layers_.input());
    args.conv.epilogue = epilogue_.bind(launch);
    args.conv.epilogue.outputs[0].data = launch.address(layers_.output());
    args.conv.epilogue.outputs[0].pitch = output_pitch_;
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  StemLayers layers_;
  int64_t output_pitch_;
  runtime::LoadedEpilogue epilogue_;
  runtime::Buffer weights_;
  PooledImageArgs args_;
  Grid grid_;
};

bool suits_pooled_image(const StemLayers& layers) {
  // The registers hold the weights of no more rows.
  constexpr int kMostKernelHeight = 7;
  const ir::ConvGeometry& g = layers.conv->geometry;
  const auto pools = [](const ir::Window& axis) { return axis.kernel == 3 && axis.stride == 2; };
  return layers.pool && pools(layers.pool->height) && pools(layers.pool->width) && g.groups == 1 &&
         g.height.kernel <= kMostKernelHeight && g.width.kernel <= PooledImageForm::kRowTaps &&
         g.height.dilation == 1 && g.width.dilation == 1 &&
         std::ranges::all_of(layers.conv->epilogue.multiplier, [](float factor) { return factor >= 0; });
}

}  // namespace

void offer_pooled_image_conv(const LayerCursor& cursor, Tactics& tactics) {
  for (const StemLayers& layers : match_stems(cursor)) {
    if (!suits_pooled_image(layers)) continue;
    const ir::ConvGeometry& g = layers.conv->geometry;
    PooledImageForm form{
        .height = form_of(g.height),
        .width_stride = static_cast<int>(g.width.stride),
        .image = image_patch_form(cursor.program, layers, layers.pool->width.pad_begin),
        .epilogue = form_of(cursor.program, layers.conv->epilogue, PooledImageForm::kColumns)};
    form.image.vectors_in_flight = 5;
    // A tile convolves one line that the next does too, and short ones fill a GPU sooner.
    for (const int lines : {8, 4, 2}) {
      form.tile_height = lines;
      if (form.shared_bytes() > cursor.device.shared_bytes_per_block_when(PooledImageForm::kBlocks)) continue;
      tactics.push_back(make_instance_tactic<PooledImageKernel>(
          fmt::format("{} {}x{}", layers.name(), lines, PooledImageForm::kTileWidth), layers.count(),
          instance_text("patch/pooled_image_conv.jit.cuh", "PooledImageConv", form),
          {ImageConvForm::kThreads, form.shared_bytes(), PooledImageForm::kBlocks}, cursor, layers, form));
    }
  }
}

}  // namespace octavo::cuda
