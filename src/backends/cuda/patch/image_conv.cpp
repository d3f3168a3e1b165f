#include "backends/cuda/patch/image_conv.h"

#include <algorithm>

#include "backends/cuda/conv_problem.h"
#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/patch/steps.h"
#include "backends/cuda/stem_layers.h"

namespace octavo::cuda {
namespace {

class ImageKernel final : public InstanceKernel {
 public:
  ImageKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, const StemLayers& layers,
              const ImageConvForm& form)
      : InstanceKernel(std::move(code), cursor.device),
        input_(layers.input()),
        epilogue_(cursor.program, layers.conv->epilogue, cache) {
    const ir::ConvGeometry& g = layers.conv->geometry;
    std::vector<DepthEntry> depth(form.steps() * kStepDepth);
    for (int64_t at = 0; at < 4 * g.taps(); ++at) depth[at] = {at / 4, at % 4};
    weights_ = pack_steps(*layers.conv, depth, form.columns, form.epilogue, cache);
    args_ = {.input = layers.image(cursor.program),
             .weights = weights_.data<uint32_t>(),
             .height = axis_of(g.height),
             .width = axis_of(g.width),
             .columns = static_cast<int>(g.output_channels),
             .tiles_across = Divisor(ceil_div(g.width.output, form.tile_width)),
             .tiles_down = Divisor(ceil_div(g.height.output, form.tile_height()))};
    grid_ = {dim3(g.batch * args_.tiles_down.value() * args_.tiles_across.value()), ImageConvForm::kThreads,
             form.shared_bytes()};
  }

  void run(const runtime::Launch& launch) const override {
    ImageConvArgs args = args_;
    args.input.data = launch.address(input_);
    args.epilogue = epilogue_.bind(launch);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  ir::ValueId input_;
  runtime::LoadedEpilogue epilogue_;
  runtime::Buffer weights_;
  ImageConvArgs args_;
  Grid grid_;
};

ImageConvForm image_form(const ir::Program& program, const StemLayers& layers, int fragments) {
  const ir::ConvGeometry& g = layers.conv->geometry;
  const int columns = columns_for(g.output_channels);
  ImageConvForm form{.height = form_of(g.height),
                     .width = form_of(g.width),
                     .image = image_patch_form(program, layers),
                     .columns = columns,
                     .fragments = std::min(fragments, 128 / columns),
                     .epilogue = form_of(program, layers.conv->epilogue, columns)};
  // Wide tiles read longer runs of memory.
  form.tile_width = std::ranges::min({32, 16}, {}, [&](int width) {
    return round_up(g.width.output, width) * round_up(g.height.output, 64 * form.fragments / width);
  });
  return form;
}

}  // namespace

void offer_image_conv(const LayerCursor& cursor, Tactics& tactics) {
  constexpr int kMostTaps = 121;
  for (const StemLayers& layers : match_stems(cursor)) {
    const ir::ConvGeometry& g = layers.conv->geometry;
    if (layers.pool || g.groups > 1 || g.taps() > kMostTaps) continue;
    for (const int fragments : {4, 2}) {
      const ImageConvForm form = image_form(cursor.program, layers, fragments);
      if (form.fragments != fragments || form.shared_bytes() > cursor.device.shared_bytes_per_block) continue;
      const int blocks = std::min(
          form.blocks(), cursor.device.blocks_that_fit(ImageConvForm::kThreads, form.shared_bytes()));
      tactics.push_back(make_instance_tactic<ImageKernel>(
          fmt::format("{} {}x{}", layers.name(), 64 * fragments, form.columns), layers.count(),
          instance_text("patch/image_conv.jit.cuh", "ImageConv", form),
          {ImageConvForm::kThreads, form.shared_bytes(), blocks}, cursor, layers, form));
    }
  }
}

}  // namespace octavo::cuda
