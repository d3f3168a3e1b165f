#include "backends/cuda/patch/steps.h"

#include <fmt/core.h>

#include "base/hash.h"

namespace octavo::cuda {

int columns_for(int64_t channels) {
  if (channels <= 16) return channels <= 8 ? 8 : 16;
  return 7 * round_up(channels, 64) <= 8 * round_up(channels, 32) ? 64 : 32;
}

ImagePatchForm image_patch_form(const ir::Program& program, const StemLayers& layers, int64_t early) {
  const ir::Window& width = layers.conv->geometry.width;
  const ImageInput image = layers.image(program);
  const int vector = image.is_float && image.pixel_stride == 1 && width.input % 4 == 0 ? 4 : 1;
  return {.channels = image.channels,
          .is_float = image.is_float,
          .is_signed = image.is_signed,
          .has_zero_point = image.zero_point != 0,
          .vector = vector,
          .margin = static_cast<int>(-(early * width.stride + width.pad_begin) & (vector - 1))};
}

runtime::Buffer pack_steps(const ir::ConvLayer& conv, std::span<const DepthEntry> depth, int columns,
                           const EpilogueForm& epilogue, runtime::WeightCache& cache) {
  const std::string format =
      fmt::format("cuda steps 1 {} {} {:x}", columns, epilogue.run, hash_bytes(std::as_bytes(depth)));
  return cache.packed(format, conv.weights.digest, [&] {
    const ir::ConvGeometry& g = conv.geometry;
    const std::byte* weights = conv.weights.tensor.bytes().data();
    const int64_t length = std::ssize(depth), padded = round_up(g.output_channels, columns);
    std::vector<std::byte> packed(padded * length);
    for (int64_t place = 0; place < padded; ++place) {
      const auto column = static_cast<int>(place % columns);
      const int64_t first = place - column, channel = first + epilogue.channel_of_column(column);
      if (channel >= g.output_channels) continue;
      const int64_t group = channel / g.group_outputs(),
                    skipped = g.groups > 1 ? group * g.group_inputs() - first : 0;
      std::byte* own = &packed[first * length + column / 8 * 8 * kStepDepth + column % 8 * 16];
      for (int64_t at = 0; at < length; ++at) {
        const int64_t input = depth[at].channel - skipped;
        if (depth[at].tap < 0 || input < 0 || input >= g.group_inputs()) continue;
        own[at / kStepDepth * kStepDepth * columns + at / 16 % 2 * 128 + at % 16] =
            weights[conv.weights.index(group, channel % g.group_outputs(), input, depth[at].tap)];
      }
    }
    return packed;
  });
}

}  // namespace octavo::cuda
