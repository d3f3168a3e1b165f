#include "backends/cuda/mma/mma_tiles.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "backends/cuda/plan/effort.h"

namespace octavo::cuda {
namespace {

// With the most blocks that their registers allow.
constexpr std::array<MmaTile, 9> kFormedTiles{{
    {4, 2, 4, 1},
    {2, 4, 4, 1},
    {4, 2, 3, 1},
    {2, 2, 4, 2},
    {2, 2, 3, 2},
    {2, 2, 2, 3},
    {4, 1, 4, 2},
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
  // Turing's registers hold a stage on its way, and have no room for a large one.
  const bool is_async = device.has_async_copies(), may_be_deep = is_async && !is_shallow(problems[0].shape);
  const bool may_share_taps = is_async && std::ranges::all_of(problems, suits_lines, &ConvProblem::shape);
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
      tile.blocks = blocks;
      tile.stages =
          std::min(device.shared_bytes_per_block_when(blocks) / tile.stage_bytes(), is_async ? 4 : 2);
      tiles.push_back(tile);
      if (taps == 1) break;
    }
  }
  return tiles;
}

double mma_cycles(const DeviceSpec& device, const ConvShape& shape, const MmaTile& tile, EpilogueKind kind) {
  constexpr double kSharedBytesPerCycle = 128, kCacheBytesPerCycle = 40, kLoadLatency = 700;
  const double area = tile.rows() * tile.columns(),
               lines = static_cast<double>(tile.stage_bytes()) / (tile.taps * tile.depth);
  // A byte of depth waits for the tensor cores, for shared memory, or for the L2 cache.
  const double warp_lines = tile.threads() / 32.0 * (16 * tile.fragments + kFragmentColumns);
  const double per_byte =
      std::max({area / (0.9 * mma_sync_share(device) * device.int8_macs),
                (lines + warp_lines) / kSharedBytesPerCycle, lines / kCacheBytesPerCycle});
  const double depth = round_up(shape.depth(), tile.depth), products = depth * per_byte;
  const double instructions = kind == EpilogueKind::General ? 24 : 8,
               epilogue = area * instructions / device.fp32_macs;
  const int64_t tiles = int64_t{ceil_div(shape.rows, tile.rows())} * ceil_div(shape.columns, tile.columns());
  const auto rounds = static_cast<double>(ceil_div(tiles, device.multiprocessors));
  // Only another block's products hide an epilogue, or the waits of a block with few stages.
  const double neighbours = std::min<double>(tile.blocks, rounds);
  const double waits = depth / (tile.taps * tile.depth) * kLoadLatency / (tile.stages - 1) / neighbours;
  const double busy = std::max(products, waits);
  return 2 * kLoadLatency + rounds * (neighbours > 1 ? std::hypot(busy, epilogue) : busy + epilogue);
}

}  // namespace octavo::cuda
