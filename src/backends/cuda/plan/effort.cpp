#include "backends/cuda/plan/effort.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace octavo::cuda {

runtime::Effort effort_of_tiles(const DeviceSpec& device, int64_t tiles, double cycles) {
  return {device.milliseconds(static_cast<double>(ceil_div(tiles, device.multiprocessors)) * cycles)};
}

runtime::Effort effort_on_lanes(const DeviceSpec& device, const ir::ConvGeometry& geometry,
                                double macs_per_cycle) {
  const auto results = static_cast<double>(geometry.output_rows() * geometry.output_channels);
  return {device.milliseconds(static_cast<double>(geometry.macs()), macs_per_cycle * device.fp32_macs) +
          results / device.rates().elements};
}

// Fast kernels load 16 bytes of a pixel at once. Without that, the time is as if each tap filled a whole tile
// of channels. The tile is fitted to one layer on an H100: a 16x16 patch embedding of three channels.
std::optional<double> unaligned_library_ms(const DeviceSpec& device, const ir::ConvGeometry& geometry) {
  constexpr int64_t kChannelsALoad = 8, kTileChannels = 64;
  const int64_t channels = geometry.input_channels;
  if (geometry.groups > 1 || channels % kChannelsALoad == 0) return std::nullopt;
  const double padding =
      static_cast<double>(round_up(channels, kTileChannels)) / static_cast<double>(channels);
  return padding * static_cast<double>(geometry.macs()) / device.rates().fp16_macs;
}

runtime::Effort effort_of_attention(const DeviceSpec& device, const ir::AttentionLayer& layer, int64_t tile,
                                    double macs_per_cycle) {
  // The softmax's instructions for each score, which the products hardly hide.
  constexpr double kInstructionsPerScore = 8;
  const double cycles_per_score = static_cast<double>(layer.head_size + layer.value_size) / macs_per_cycle +
                                  kInstructionsPerScore / device.fp32_macs;
  return effort_of_tiles(device, layer.sequences * layer.heads * ceil_div(layer.queries, tile),
                         static_cast<double>(tile * round_up(layer.keys, tile)) * cycles_per_score);
}

double mma_sync_share(const DeviceSpec& device) { return std::min(1.0, 2048.0 / device.int8_macs); }

}  // namespace octavo::cuda
