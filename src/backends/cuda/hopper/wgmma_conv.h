#pragma once

#include <cuda.h>

#include <array>

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

/// A block has one warpgroup that loads and `teams` teams that compute. Teams take tiles in turn, so that
/// one's epilogue overlaps another's products. A team is `groups` warpgroups, each with `slices` slices of 64
/// rows.
struct WgmmaTile {
  int teams, groups, slices, columns;
  int blocks_per_multiprocessor = 1;
  /// Whether the registers leave room for any epilogue but a Requantization.
  bool has_general = true;

  constexpr int rows() const { return 64 * groups * slices; }
  constexpr int consumers() const { return teams * groups; }
  constexpr int threads() const { return 128 * (consumers() + 1); }
  constexpr int stage_bytes() const { return (rows() + columns) * kPanelDepth; }
  constexpr int scale_bytes() const { return columns / 2 * sizeof(ScalePair); }
  /// Whether a cluster of blocks can share the depth of one tile.
  constexpr bool can_split() const { return consumers() == 1 && slices == 1 && columns == kFragmentColumns; }
  /// Whether one tile's epilogue overlaps the products of others, as a costly one must.
  constexpr bool is_worth_forming() const { return teams * blocks_per_multiprocessor > 1 || groups == 3; }
  /// Whether two blocks, one tile above the other, can share the loading of their weights.
  constexpr bool can_pair() const { return blocks_per_multiprocessor == 1 && columns > kFragmentColumns; }
};

inline constexpr std::array<WgmmaTile, 8> kWgmmaTiles{{
    {1, 1, 1, 64, 2},
    {1, 1, 1, 128, 2},
    {1, 2, 1, 64, 2, false},
    {1, 2, 1, 128},
    {1, 3, 1, 128},

    {1, 2, 1, 256},
    {2, 1, 2, 128},

    {3, 1, 2, 64},
}};

/// Room for the sums that the other blocks of a cluster send.
inline constexpr int kExchangeBytes = 64 * kFragmentColumns * sizeof(int);

struct WgmmaConvArgs {
  /// A matrix if `is_matrix`, and else an im2col map. Its box is a tile's rows by `slab` bytes.
  CUtensorMap input;
  ConvShape shape;
  bool is_matrix = false, is_signed = false, backwards = false;
  /// Whether each stage always holds the same weights, which are then loaded once.
  bool keeps_weights = false;
  int slab = kPanelDepth;
  const uint8_t* weights = nullptr;

  /// Whether blocks work in pairs. `tiles_down` then counts pairs of tiles.
  bool paired = false;
  int tiles_down = 0;
  Divisor tiles_across;
  /// 2^log_splits blocks share a tile's depth. There is then one cluster a tile.
  int log_splits = 0;
  int stages = 0;
  /// Loading runs ahead of the epilogues, so that the scales of several tiles are in use at once.
  int scale_slots = 0;
  /// One more for each output that has scales of its own.
  int scale_tables = 1;
  ConvEpilogue epilogue;

  // Shared memory holds the stages, the scales, the exchange and the barriers.
  constexpr int scales_offset(const WgmmaTile& tile) const { return stages * tile.stage_bytes(); }
  constexpr int exchange_offset(const WgmmaTile& tile) const {
    return scales_offset(tile) + scale_slots * scale_tables * tile.scale_bytes();
  }
  constexpr int barriers_offset(const WgmmaTile& tile) const {
    return exchange_offset(tile) + (log_splits ? kExchangeBytes : 0);
  }
  constexpr int shared_bytes(const WgmmaTile& tile) const {
    return barriers_offset(tile) + 8 * (2 * stages + tile.teams + 1);
  }
};

struct WgmmaForm {
  /// An index into kWgmmaTiles.
  int tile = 0;
  EpilogueForm epilogue;
};

/// For two products of one input, of which the first is the operand of the second's epilogue, as in SwiGLU.
/// Their fragments of columns alternate, so ConvShape::columns counts both, and `group_outputs` those of one.
struct GatedWgmmaForm {
  WgmmaForm second;
  ir::ActivationKind first_activation = ir::ActivationKind::Identity;
};

/// `tile` is an index into kWgmmaTiles. Each kind is compiled in a file of its own.
template <EpilogueKind kKind>
KernelEntry<WgmmaConvArgs> wgmma_conv_kernel(int tile);

}  // namespace octavo::cuda
