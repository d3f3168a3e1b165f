#pragma once

// Convolution as an implicit matrix product on mma.sync, for every GPU and every geometry.
//
// A block's threads all copy and all multiply. They keep a ring of stages in shared memory full, and that
// runs on from one of the block's tiles into the next, so loads continue during an epilogue. Each warp reads
// its operands one product ahead. The one barrier of a stage therefore comes before the stage's last product:
// the stage is in registers by then, and can be filled again at once.

#include <utility>

#include "backends/cuda/mma/fragment.cuh"
#include "backends/cuda/mma/stage_loader.cuh"

namespace octavo::cuda {

/// Finish has prefetch(args, a tile's corner) and finish(args, a warp's corner, its sums). Sums of
/// floats have FP16 factors, whose depth is counted in bytes too.
template <MmaTile kTile, Gather kGather, class Finish, class Sum = int>
class MmaConvBlock {
 public:
  OCTAVO_DEVICE MmaConvBlock(const MmaConvArgs& args, uint8_t* shared)
      : args_(args), shared_(shared), steps_(ceil_div(args.shape.depth(), kTaps * kDepth)), loader_(args) {}

  OCTAVO_DEVICE void run(bool is_signed) {
    release_next_kernel();
    await_previous_kernel();
    aim_loader();
    fill_ring();
#pragma unroll 1
    for (int tile = blockIdx.x; tile < args_.tiles; tile += gridDim.x) {
      Sums sums{};
      const Corner corner = corner_of(tile), own{corner.row + warp_row(), corner.column + warp_column()};
      if constexpr (kTaps > 1) find_edges(own.row);
      with_flag(is_signed, [&](auto flag) { multiply<flag.value>(sums); });
      if (own.row < args_.shape.rows && own.column < args_.shape.columns) Finish::finish(args_, own, sums);
    }
    await_copies<0>();
  }

 private:
  using Loader = StageLoader<kTile, kGather>;
  static constexpr int kRows = kTile.rows(), kColumns = kTile.columns(), kDown = kTile.fragments;
  static constexpr int kDepth = kTile.depth, kStageBytes = kTile.stage_bytes(),
                       kStages = kHasAsyncCopies ? kTile.stages : 2;
  static constexpr int kTaps = kTile.taps, kInputLines = kTile.input_lines(), kTapProducts = kDepth / 32;

  // On Turing the compiler starts a stage's loads early only if the loop goes from barrier to barrier, but
  // then nothing hides their addresses. That is the better deal for a matrix, whose addresses are cheap. A
  // window keeps the plain loop, with each product's passes together, which leaves gaps for its arithmetic.
  static constexpr bool kIsRotated = !kHasAsyncCopies && kGather == Gather::Matrix;
  using Sums = Sum[kDown][kFragmentSums];

  struct Operands {
    uint4 activations[kDown], weights[4];
  };

  static OCTAVO_DEVICE int warp_row() { return threadIdx.x / 32 / kTile.warps_across * kDown * 16; }
  static OCTAVO_DEVICE int warp_column() { return threadIdx.x / 32 % kTile.warps_across * kFragmentColumns; }

  OCTAVO_DEVICE Corner corner_of(int tile) const {
    const auto [down, across] = args_.tiles_across.divide(args_.backwards ? args_.tiles - 1 - tile : tile);
    return {down * kRows, across * kColumns};
  }

  OCTAVO_DEVICE void aim_loader() {
    if (next_tile_ >= args_.tiles) return loader_.stop();
    loader_.aim_at(corner_of(next_tile_));
    Finish::prefetch(args_, corner_of(next_tile_));
  }

  OCTAVO_DEVICE void advance_loader() {
    if (++next_step_ < steps_) return;
    next_step_ = 0;
    next_tile_ += gridDim.x;
    aim_loader();
  }

  OCTAVO_DEVICE void fill_ring() {
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      if (!kHasAsyncCopies && stage == 1) loader_.template settle<0>(shared_);
      loader_.start(shared_ + stage * kStageBytes, next_step_, loader_.tap_at(next_step_));
      if (!kIsRotated || stage == 0) advance_loader();
    }
    await_copies<kStages - 1>();
    __syncthreads();
  }

  OCTAVO_DEVICE void find_edges(int first_row) {
    const Axis& width = args_.shape.width;
    edges_ = 0;
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      const int x = width.output.divide(first_row + 16 * i + lane_index() % 16).remainder;
      edges_ |= (x < width.pad) << i | (x + width.pad >= width.input) << (2 * kDown + i);
    }
  }

  // The operands of the present stage's `product`th 32 bytes.
  OCTAVO_DEVICE void load_activations(int product, uint4 (&fragments)[kDown]) const {
    const int tap = product / kTapProducts,
              line = warp_row() + lane_index() % 16 + tap * args_.shape.width.pad;
    const uint32_t stage = shared_address(shared_) + stage_, zeros = (kInputLines - 1) * kDepth;
    const uint32_t first = swizzled<kDepth>(line, lane_index() / 16) ^ product % kTapProducts * 32;
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      const bool is_padding = tap != 1 && edges_ >> (tap * kDown + i) & 1;
      fragments[i] = load_matrices(stage + (is_padding ? zeros - 16 * i * kDepth : first) + 16 * i * kDepth);
    }
  }
  OCTAVO_DEVICE uint4 load_weights(int product, int quarter) const {
    const int lane = lane_index(), line = warp_column() + lane % 8 + lane / 16 * 8;
    return load_matrices(shared_address(shared_) + stage_ +
                         (swizzled<kDepth>(line, lane / 8 % 2) ^ product % kTapProducts * 32) +
                         (kInputLines + product / kTapProducts * kColumns + 16 * quarter) * kDepth);
  }

  // Multiplies the operands that are held, and replaces them with those of the present stage's `next`th
  // product.
  template <bool kSigned, class Meanwhile>
  OCTAVO_DEVICE void multiply_held(Sums& sums, Operands& held, int next, Meanwhile meanwhile) const {
    uint4 ahead[kDown];
    load_activations(next, ahead);
    meanwhile();
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      const uint4& weights = held.weights[quarter];
      if constexpr (kIsRotated) {
        multiply_columns<kSigned>(sums[0] + 8 * quarter, kFragmentSums, held.activations, weights);
      } else {
#pragma unroll
        for (int i = 0; i < 2 * kDown * kMmaPasses; ++i) {
          const int pass = i % kMmaPasses, half = i / kMmaPasses % 2, down = i / kMmaPasses / 2;
          mma_pass<kSigned>(pass, sums[down] + 8 * quarter + 4 * half, held.activations[down],
                            word_of(weights, 2 * half), word_of(weights, 2 * half + 1));
        }
      }
      held.weights[quarter] = load_weights(next, quarter);
    }
#pragma unroll
    for (int i = 0; i < kDown; ++i) held.activations[i] = ahead[i];
  }

  // All of a stage's products but the last. Returns the stage, which every warp has then read.
  template <bool kSigned>
  OCTAVO_DEVICE uint8_t* read_stage(Sums& sums, Operands& held) {
#pragma unroll
    for (int next = 1; next < kTaps * kTapProducts; ++next) multiply_held<kSigned>(sums, held, next, [] {});
    const int spent = std::exchange(stage_, stage_ == (kStages - 1) * kStageBytes ? 0 : stage_ + kStageBytes);
    loader_.template settle<kStages - 2>(shared_ + stage_);
    __syncthreads();
    return shared_ + spent;
  }

  template <bool kSigned>
  OCTAVO_DEVICE void multiply(Sums& sums) {
    Operands held;
    load_activations(0, held.activations);
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) held.weights[quarter] = load_weights(0, quarter);
    __builtin_assume(steps_ > 0);
    if constexpr (!kIsRotated) {
#pragma unroll 1
      for (int step = 0; step < steps_; ++step) {
        const typename Loader::Tap tap = loader_.tap_at(next_step_);
        uint8_t* const spent = read_stage<kSigned>(sums, held);
        multiply_held<kSigned>(sums, held, 0, [&] { loader_.start(spent, next_step_, tap); });
        advance_loader();
      }
    } else {
      const auto end_stage = [&] {
        advance_loader();
        multiply_held<kSigned>(sums, held, 0,
                               [&] { loader_.start(nullptr, next_step_, loader_.tap_at(next_step_)); });
      };
      read_stage<kSigned>(sums, held);
#pragma unroll 1
      for (int step = 1; step < steps_; ++step) {
        end_stage();
        read_stage<kSigned>(sums, held);
      }
      end_stage();
    }
  }

  const MmaConvArgs& args_;
  uint8_t* shared_;
  int steps_;
  // The offset of the stage that is being multiplied.
  int stage_ = 0;
  // For Gather::Line, a bit for each tap and fragment: whether this lane's row for ldmatrix is padding.
  uint32_t edges_ = 0;
  Loader loader_;
  // What is loaded next.
  int next_tile_ = blockIdx.x, next_step_ = 0;
};

}  // namespace octavo::cuda
