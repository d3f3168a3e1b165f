#include "backends/cuda/kernels/depthwise.h"

#include "backends/cuda/conv_epilogue.h"
#include "backends/cuda/tactics.h"
#include "backends/cuda/weights.h"

namespace octavo::cuda {
namespace {

class Depthwise final : public runtime::Kernel {
 public:
  Depthwise(const Site& site, runtime::WeightCache& cache)
      : conv_(*site.conv(DType::Int8)), epilogue_(site.program, conv_.epilogue, cache) {
    const runtime::ConvGeometry& g = conv_.geometry;
    const int64_t quads = ceil_div(g.output_channels, 4), words = ceil_div(g.width.kernel, 4);
    const int64_t strips = ceil_div(g.width.output, kDepthwisePixels);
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
    const std::optional<Saturation> saturation = saturation_of(site.program, conv_.epilogue);
    args_ = {.shape = conv_problems(g)[0].shape,
             .input = byte_input(site.program[conv_.input]),
             .weights = weights_.data<uint32_t>(),
             .words_per_tap_row = static_cast<int>(words),
             .items = static_cast<int>(g.batch * g.height.output * strips * quads),
             .quads = Divisor(quads),
             .strips = Divisor(strips),
             .requantizes = saturation && conv_.epilogue.combine == runtime::Combine::None,
             .saturation = saturation.value_or(Saturation::Signed)};
  }

  void run(const runtime::Launch& launch) const override {
    DepthwiseArgs args = args_;
    args.input.data = launch.address<uint8_t>(conv_.input);
    args.epilogue = epilogue_.bind(launch);
    Stream::of(launch).launch(depthwise_kernel(args.shape.width.stride), grid_for_items(args.items), args);
  }

 private:
  const runtime::ConvLayer& conv_;
  runtime::LoadedEpilogue epilogue_;
  runtime::Buffer weights_;
  DepthwiseArgs args_;
};

}  // namespace

void offer_depthwise(const Site& site, Tactics& tactics) {
  const runtime::ConvLayer* conv = site.conv(DType::Int8);
  if (!conv) return;
  const runtime::ConvGeometry& g = conv->geometry;
  if (g.group_inputs() == 1 && g.group_outputs() == 1 && !g.transposed && g.width.dilation == 1 &&
      g.width.stride <= 2)
    tactics.push_back(make_tactic<Depthwise>("depthwise", 1, site));
}

}  // namespace octavo::cuda
