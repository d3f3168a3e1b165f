#include "backends/cuda/mma/mma_tiles.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "backends/cuda/plan/effort.h"

namespace octavo::cuda {
namespace {

// With the most blocks that their registers allow.
constexpr std::array<MmaTile, 10> kFormedTiles{{
    {4, 2, 4, 1},
    {2, 4, 4, 1},
    {4, 2, 3, 1},
    {2, 2, 4, 2},
    {2, 2, 3, 2},
    {2, 2, 2, 3},
    {4, 1, 4, 2},
    {8, 1, 2, 1},
    {4, 1, 2, 3},
    {4, 1, 1, 4},
}};

bool suits_lines(const ConvShape& shape) {
  const Axis& width = shape.width;
  return width.kernel == 3 && width.stride == 1 && width.pad == width.dilation &&
         2 * width.pad < kHaloLines && width.output.value() == width.input && shape.span.value() % 64 == 0;
}

}  // namespace

std::string MmaChoice::name() const {
  return fmt::format("mma {}x{}x{} formed{}", tile.rows(), tile.columns(), tile.taps * tile.depth,
                     is_persistent ? " persistent" : "");
}

std::vector<MmaTile> formed_tiles(const DeviceSpec& device, std::span<const ConvProblem> problems) {
  const bool is_async = device.has_async_copies(), may_be_deep = is_async && !is_shallow(problems[0].shape);
  const bool may_share_taps = std::ranges::all_of(problems, suits_lines, &ConvProblem::shape);
  std::vector<MmaTile> tiles;
  for (MmaTile tile : kFormedTiles) {
    const auto blocks_with = [&](int stages) {
      return std::min(tile.blocks, device.blocks_that_fit(tile.threads(), stages * tile.stage_bytes()));
    };
    // The largest stage that leaves a multiprocessor eight warps. Larger ones take fewer barriers and copies.
    for (const auto& [depth, taps] : {std::pair{64, 3}, {128, 1}, {64, 1}}) {
      tile.depth = depth;
      tile.taps = taps;
      const int blocks = blocks_with(is_async && taps * depth == 64 ? 3 : 2);
      if ((taps > 1 && !may_share_taps) || (depth > 64 && !may_be_deep) || blocks * tile.threads() < 256)
        continue;
      // Turing's registers hold a stage on its way.
      if (!is_async && tile.stage_bytes() > 128 * tile.threads()) continue;
      // The second tile of this size is for a GPU with no room for the first.
      if (!tiles.empty() && tiles.back().rows() == tile.rows() && tiles.back().columns() == tile.columns())
        break;
      tile.blocks = blocks;
      tile.stages =
          std::min(device.shared_bytes_per_block_when(blocks) / tile.stage_bytes(), is_async ? 4 : 2);
      tiles.push_back(tile);
      break;
    }
  }
  return tiles;
}

// Fitted to 1,800 timings of the layers of ResNet-50, ViT-B and YOLOv8s, on an H100 as an A100, an L4 and a
// T4. The best of the first five that it ranks is on average within 0.2% of the best of all.
double mma_cycles(const DeviceSpec& device, const ConvShape& shape, const MmaTile& tile, EpilogueKind kind) {
  constexpr double kCyclesPerSharedByte = 0.66 / 128, kCyclesPerStage = 166, kLatency = 1500;
  const double instructions_per_result = kind == EpilogueKind::General ? 30 : 13;
  const int64_t tiles = int64_t{ceil_div(shape.rows, tile.rows())} * ceil_div(shape.columns, tile.columns());
  const auto rounds = static_cast<double>(ceil_div(tiles, device.multiprocessors));
  const double area = tile.rows() * tile.columns(), depth = tile.taps * tile.depth;
  const double read_by_warps = tile.threads() / 32.0 * (16 * tile.fragments + kFragmentColumns);
  // Another block's products hide a barrier.
  const double stage =
      depth * (area / (mma_sync_share(device) * device.int8_macs) + read_by_warps * kCyclesPerSharedByte) +
      kCyclesPerStage / std::min<double>(tile.blocks, rounds);
  return kLatency +
         rounds * (std::ceil(shape.depth() / depth) * stage + area * instructions_per_result / 128);
}

}  // namespace octavo::cuda
