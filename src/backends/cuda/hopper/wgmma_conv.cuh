#pragma once

// INT8 convolution as an implicit matrix product on Hopper. Blocks are persistent. One thread feeds a ring of
// stages with weights, another with activations, and the other warpgroups multiply and finish.

#include <utility>

#include "backends/cuda/hopper/async.cuh"
#include "backends/cuda/hopper/finishers.cuh"
#include "backends/cuda/hopper/wgmma.cuh"
#include "backends/cuda/hopper/wgmma_conv.h"

namespace octavo::cuda {

/// Finish<WarpTile> is one of finishers.cuh, or the like.
template <int kTileIndex, template <class> class Finish>
class WgmmaConvBlock {
 public:
  static OCTAVO_DEVICE constexpr WgmmaTile tile() { return kTile; }

  OCTAVO_DEVICE WgmmaConvBlock(const WgmmaConvArgs& args, uint8_t* shared)
      : args_(args),
        shared_(shared),
        barriers_{shared_address(shared) + args.barriers_offset(tile())},
        ring_(barriers_[kTeams + 1], args.stages),
        first_panel_(rank() * args.shape.panels() >> log_splits()),
        panels_(((rank() + 1) * args.shape.panels() >> log_splits()) - first_panel_) {}

  OCTAVO_DEVICE void run() {
    ring_.initialize(2, kTeamWarps, paired() ? kTeamWarps : 0);
    if (threadIdx.x == 32) {
      prefetch_map(args_.input);
      for (int team = 0; team < kTeams; ++team) turn(team).initialize(32 * kTeamWarps);
      exchanged().initialize(1);
    }
    publish_barriers();
    log_splits() || paired() ? synchronize_cluster() : __syncthreads();
    release_next_kernel();

    const int warp = warp_index();
    if (warp < 4) {
      shrink_registers<Registers::kProducer>();
      if (warp == 0 && lane_index() == 0) load_weights();
      if (warp == 1 && lane_index() == 0) load_activations();
    } else {
      grow_registers<Registers::kConsumer>();
      compute((warp - 4) / kTeamWarps, (warp - 4) % kTeamWarps);
    }
  }

 private:
  static constexpr WgmmaTile kTile = kWgmmaTiles[kTileIndex];
  static constexpr int kRows = kTile.rows(), kColumns = kTile.columns, kSlices = kTile.slices;
  static constexpr int kTeams = kTile.teams, kTeamWarps = 4 * kTile.groups,
                       kAcross = kColumns / kFragmentColumns;
  static constexpr int kFragments = kSlices * kAcross, kSums = kFragments * kFragmentSums;
  static constexpr int kStageBytes = kTile.stage_bytes(), kScaleBytes = kTile.scale_bytes();
  static constexpr bool kCanSplit = kTile.can_split(), kCanPair = kTile.can_pair();
  using Registers = RegisterBudget<kTile.consumers(), kTile.blocks_per_multiprocessor>;
  using Tile = WarpTile<kSlices, kAcross, Registers::kConsumer - kSums>;

  struct Corner {
    int row, column;
  };

  OCTAVO_DEVICE int log_splits() const { return kCanSplit ? args_.log_splits : 0; }
  OCTAVO_DEVICE int rank() const { return blockIdx.x & ((1 << log_splits()) - 1); }
  OCTAVO_DEVICE bool paired() const { return kCanPair && args_.paired; }
  OCTAVO_DEVICE int place_in_pair() const { return blockIdx.x & paired(); }
  OCTAVO_DEVICE Barrier turn(int team) const { return barriers_[team]; }
  OCTAVO_DEVICE Barrier exchanged() const { return barriers_[kTeams]; }
  OCTAVO_DEVICE uint32_t stage() const { return shared_address(shared_) + ring_.slot() * kStageBytes; }
  OCTAVO_DEVICE const ScalePair* scales(int slot) const {
    return reinterpret_cast<const ScalePair*>(shared_ + args_.scales_offset(tile()) +
                                              slot * args_.scale_tables * kScaleBytes);
  }

  // Calls body(corner, slot of its scales) for every `step`th of this block's tiles.
  template <class Body>
  OCTAVO_DEVICE void for_each_tile(int first, int step, Body body) const {
    const int log_cluster = log_splits() + paired();
    const int clusters = gridDim.x >> log_cluster, tiles = args_.tiles_down * args_.tiles_across.value();
#pragma unroll 1
    for (int index = (blockIdx.x >> log_cluster) + first * clusters, slot = first; index < tiles;
         index += step * clusters) {
      const auto [down, across] = args_.tiles_across.divide(index);
      const int swept = args_.backwards ? args_.tiles_down - 1 - down : down;
      body(Corner{((swept << paired()) + place_in_pair()) * kRows, across * kColumns}, slot);
      slot += slot + step < args_.scale_slots ? step : step - args_.scale_slots;
    }
  }

  // Weights depend on no earlier kernel, so the first of them arrive while that one still runs.
  OCTAVO_DEVICE void load_weights() {
    const int padded_columns = args_.shape.padded_columns();
    int loads_left = args_.keeps_weights ? args_.stages : INT32_MAX;
    for_each_tile(0, 1, [&](Corner corner, int slot) {
      const int columns = min(kColumns, padded_columns - corner.column);
      const uint8_t* panel =
          args_.weights + (int64_t{first_panel_} * padded_columns + corner.column) * kPanelDepth;
#pragma unroll 1
      for (int i = 0; i < panels_;
           ++i, panel += padded_columns * kPanelDepth, --loads_left, ring_.advance()) {
        const int weight_bytes = loads_left > 0 ? columns * kPanelDepth : 0;
        const int scale_bytes = i == 0 ? columns / 2 * sizeof(ScalePair) : 0;
        ring_.await_emptied();
        ring_.filled().arrive_expecting(weight_bytes + args_.scale_tables * scale_bytes);
        if (paired()) {
          const int half = weight_bytes / 2, skipped = place_in_pair() * half;
          load_bulk_into_pair(stage() + kRows * kPanelDepth + skipped, panel + skipped, half, ring_.filled());
        } else if (weight_bytes) {
          load_bulk(stage() + kRows * kPanelDepth, panel, weight_bytes, ring_.filled());
        }
        const auto load_scales = [&](int table, const ScalePair* pairs) {
          if (scale_bytes)
            load_bulk(shared_address(scales(slot)) + table * kScaleBytes, pairs + corner.column / 2,
                      scale_bytes, ring_.filled());
        };
        load_scales(0, args_.epilogue.requantization.scales);
#pragma unroll 1
        for (int table = 1; table < args_.scale_tables; ++table)
          load_scales(table, args_.epilogue.general.output_scales + (table - 1) * padded_columns / 2);
      }
    });
    // A block must outlast the other's arrivals at its barriers.
#pragma unroll 1
    for (int i = 0; paired() && i < args_.stages; ++i, ring_.advance()) ring_.await_emptied();
  }

  // The last stage of a tile may stay partly unfilled: what it holds meets weights that are zero.
  OCTAVO_DEVICE void load_activations() {
    const ConvShape& shape = args_.shape;
    await_previous_kernel();
    for_each_tile(0, 1, [&](Corner corner, int) {
      const Pixel at = pixel_of(corner.row, shape.height, shape.width);
      const int y = shape.height.origin(at.y), x = shape.width.origin(at.x),
                first_input = shape.first_input(corner.column);
#pragma unroll 1
      for (int i = 0, depth = first_panel_ * kPanelDepth; i < panels_;
           ++i, depth += kPanelDepth, ring_.advance()) {
        const int bytes = min(kPanelDepth, shape.depth() - depth);
        ring_.await_emptied();
        ring_.filled().arrive_expecting(bytes * kRows);
#pragma unroll 1
        for (int byte = 0; byte < bytes; byte += args_.slab) {
          if (args_.is_matrix) {
            load_box(stage() + byte * kRows, args_.input, first_input + depth + byte, corner.row,
                     ring_.filled());
            continue;
          }
          const auto [tap, channel] = shape.span.divide(depth + byte);
          const auto [tap_y, tap_x] = shape.kernel_width.divide(tap);
          load_tap(stage() + byte * kRows, args_.input, first_input + channel, at.image, y, x,
                   tap_y * shape.height.dilation, tap_x * shape.width.dilation, ring_.filled());
        }
      }
    });
  }

  // Either block of a pair loads into both, so a stage is empty only when both have done with it.
  OCTAVO_DEVICE void release_stage(Barrier emptied) const {
    emptied.arrive();
    if (paired() && lane_index() == 0) emptied.arrive_in_block(place_in_pair() ^ 1);
  }

  template <bool kSigned>
  OCTAVO_DEVICE void multiply(int (&sums)[kSums], int team, int group) {
    const int slab = args_.slab;
    Barrier previous{};
    __builtin_assume(panels_ > 0);
#pragma unroll 1
    for (int i = 0; i < panels_; ++i, ring_.advance()) {
      const SharedMatrix activations = SharedMatrix::at(stage() + group * kSlices * 64 * slab, slab);
      const SharedMatrix weights = SharedMatrix::at(stage() + kRows * kPanelDepth);
      ring_.await_filled();
      begin_products();
#pragma unroll
      for (int depth = 0; depth < kPanelDepth; depth += 32) {
        const int within_slab = depth & (slab - 1), offset = (depth - within_slab) * kRows + within_slab;
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) {
          wgmma<kColumns, kSigned>(sums + slice * kAcross * kFragmentSums,
                                   activations + (offset + slice * 64 * slab), weights + depth,
                                   i > 0 || depth > 0);
        }
      }
      commit_products();
      await_products<1>();
      if (i > 0) release_stage(previous);
      previous = ring_.emptied();
    }
    if (kTeams > 1) turn((team + 1) % kTeams).arrive();
    await_products<0>();
    pin(sums);
    release_stage(previous);
  }

  // Each warp's sums meet in one block of the cluster. Returns whether that is this one.
  OCTAVO_DEVICE bool gather_splits(int (&sums)[kSums], int warp) const {
    const int splits = 1 << log_splits(), owner = warp & (splits - 1);
    const auto place = [&](int sender, int i) {
      return args_.exchange_offset(tile()) + ((warp - owner + sender) * kFragmentSums / 4 + i / 4) * 32 * 16 +
             lane_index() * 16;
    };
    if (owner != rank()) {
#pragma unroll
      for (int i = 0; i < kFragmentSums; i += 4)
        send_to_block(owner, shared_address(shared_) + place(rank(), i), sums + i, exchanged());
      return false;
    }
    if (warp == owner && lane_index() == 0)
      exchanged().arrive_expecting(kExchangeBytes - (kExchangeBytes >> log_splits()));
    exchanged().wait(0);
#pragma unroll 1
    for (int other = 1; other < splits; ++other) {
#pragma unroll
      for (int i = 0; i < kFragmentSums; i += 4) {
        const int4 part = *reinterpret_cast<const int4*>(shared_ + place(owner ^ other, i));
        sums[i] += part.x, sums[i + 1] += part.y, sums[i + 2] += part.z, sums[i + 3] += part.w;
      }
    }
    return true;
  }

  OCTAVO_DEVICE void compute(int team, int warp) {
    int turn_parity = team == 0;
    ring_.skip(team * panels_);
    await_previous_kernel();
    for_each_tile(team, kTeams, [&](Corner corner, int slot) {
      const int row = corner.row + warp / 4 * kSlices * 64 + warp % 4 * 16;
      Finish<Tile> finisher{Tile{args_.epilogue, args_.shape, row, corner.column, scales(slot)}};
      // A barrier's parity tells only one lap from the next, so no team may wait on the ring out of turn.
      if (kTeams > 1) turn(team).wait(std::exchange(turn_parity, turn_parity ^ 1));
      int sums[kSums];
      with_flag(args_.is_signed, [&](auto is_signed) { multiply<is_signed.value>(sums, team, warp / 4); });
      ring_.skip((kTeams - 1) * panels_);
      if (!log_splits() || gather_splits(sums, warp)) finisher.finish(sums);
    });
  }

  const WgmmaConvArgs& args_;
  uint8_t* shared_;
  Barrier barriers_;
  Ring ring_;
  int first_panel_, panels_;
};

}  // namespace octavo::cuda
