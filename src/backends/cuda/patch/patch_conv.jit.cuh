#pragma once

// INT8 convolution of few channels, or of small groups of them. An implicit GEMM would fetch each pixel once
// for every tap, and with few columns that is most of its time. Here a block keeps all the weights of its
// columns in shared memory, and each of its teams of four warps walks over rectangles of the output. A team
// copies a rectangle's patch of the input once, a slab of channels at a time, and gathers the taps from it
// with ldmatrix. A fragment that has been loaded serves every row of the window. Teams drift apart, so one's
// copies and epilogue overlap another's products.

#include "backends/cuda/mma/finish.cuh"
#include "backends/cuda/patch/patch_conv.h"
#if __CUDA_ARCH__ == 900
#include "backends/cuda/hopper/async.cuh"
#include "backends/cuda/hopper/wgmma.cuh"
#endif

namespace octavo::cuda {

template <PatchForm kForm>
class PatchConv {
 public:
  using Args = PatchArgs;
  static constexpr int kTeamThreads = PatchForm::kTeamThreads, kThreads = kTeamThreads * kForm.teams,
                       kBlocksPerMultiprocessor = kForm.blocks_per_multiprocessor;

  OCTAVO_DEVICE PatchConv(const Args& args, uint8_t* shared)
      : args_(args),
        team_(kForm.teams > 1 ? warp_index() / 4 : 0),
        stages_(shared + team_ * kStages * kStageBytes),
        weights_(shared + kForm.teams * kStages * kStageBytes),
        tables_(reinterpret_cast<float*>(weights_ + args.slabs * kSlabWeightBytes)),
        next_tile_(first_tile()) {}

  OCTAVO_DEVICE void run() {
    release_next_kernel();
    load_weights();
    await_previous_kernel();
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) load_next(stage);
    Borders borders = borders_of(first_tile());
    await_copies<kStages - 1>();
#if __CUDA_ARCH__ == 900
    publish_shared_writes();
#endif
    __syncthreads();

    int stage = 0;
#pragma unroll 1
    for (int tile = first_tile(); tile < args_.tiles; tile += tile_step()) {
      int sums[kLines][kSums]{};
#pragma unroll 1
      for (int slab = 0; slab < args_.slabs; ++slab) {
        await_copies<kStages - 2>();
        synchronize_threads(1 + team_, kTeamThreads);
        load_next(stage == 0 ? kStages - 1 : stage - 1);
        multiply(shared_address(stages_) + stage * kStageBytes,
                 shared_address(weights_) + slab * kSlabWeightBytes, sums);
        stage = stage + 1 == kStages ? 0 : stage + 1;
      }
      finish(corner_of(tile), sums, borders);
      borders = borders_of(tile + tile_step());
    }
  }

 private:
  static constexpr WindowForm kHeight = kForm.height, kWidth = kForm.width;
  static constexpr int kStages = kForm.stages, kStageBytes = kForm.stage_bytes(),
                       kLineBytes = kForm.line_bytes();
  static constexpr int kLines = kForm.lines, kChunks = kForm.chunks, kColumns = kForm.columns;
  static constexpr int kSums = kColumns / 2, kSlabWeightBytes = kForm.slab_weight_bytes();
  static constexpr int kTileHeight = kForm.tile_height(), kTileWidth = kForm.tile_width();
  static constexpr int kInputLines = kHeight.reach(kLines), kRowSteps = kForm.row_steps();

  using Tables = SharedTables<kForm.epilogue, kColumns>;

  // The border classes of a thread's pixels, a byte for each line.
  struct Borders {
    uint32_t words[ceil_div(2 * kLines, 4)];
  };

  static OCTAVO_DEVICE uint32_t offset_of(uint32_t x, uint32_t chunk) {
    constexpr PatchForm kOwn = kForm;
    return kOwn.offset_of(x, chunk);
  }
  static OCTAVO_DEVICE uint32_t thread() { return threadIdx.x % kTeamThreads; }
  // The warp's place in the tile.
  static OCTAVO_DEVICE int first_line() { return thread() / 32 / kForm.across * 2 * kLines; }
  static OCTAVO_DEVICE int first_pixel() { return thread() / 32 % kForm.across * 8; }

  // Few tiles go to as many multiprocessors as they can.
  OCTAVO_DEVICE int first_tile() const { return team_ * gridDim.x + blockIdx.x; }
  OCTAVO_DEVICE int tile_step() const { return kForm.teams * gridDim.x; }
  OCTAVO_DEVICE Pixel corner_of(int tile) const {
    const auto [line, across] = args_.tiles_across.divide(args_.backwards ? args_.tiles - 1 - tile : tile);
    const auto [image, down] = args_.tiles_down.divide(line);
    return {image, down * kTileHeight, across * kTileWidth};
  }

  OCTAVO_DEVICE void load_weights() const {
    const int bytes = args_.slabs * kSlabWeightBytes;
    const uint8_t* source = args_.weights + int64_t{bytes} * blockIdx.y;
#pragma unroll 1
    for (int at = 16 * threadIdx.x; at < bytes; at += 16 * kThreads)
      copy_async<uint4>(weights_ + at, source + at, true);
    Tables::copy(tables_, args_.epilogue, blockIdx.y * kColumns, args_.border_classes, kThreads);
    commit_copies();
  }

  OCTAVO_DEVICE void load_next(int stage) {
    if (next_tile_ < args_.tiles)
      load_patch(corner_of(next_tile_), next_slab_, stages_ + stage * kStageBytes);
    commit_copies();
    if (++next_slab_ == args_.slabs) next_slab_ = 0, next_tile_ += tile_step();
  }

  // A thread keeps to one chunk of one column of pixels, so that a copy costs little more than an addition.
  OCTAVO_DEVICE void load_patch(Pixel corner, int slab, uint8_t* patch) const {
    constexpr int kItems = kForm.patch_width() * kChunks, kSpan = std::min(kItems, kTeamThreads);
    constexpr int kPatchHeight = kForm.patch_height(), kLinesAtOnce = kTeamThreads / kSpan;
    const Axis &height = args_.height, &width = args_.width;
    const int own_line = thread() / kSpan, y = height.origin(corner.y) + own_line;
    if (own_line >= kLinesAtOnce) return;
    const int first_chunk = slab * kChunks + (args_.is_grouped ? blockIdx.y * kColumns / 16 : 0);
    const int64_t step = int64_t{kLinesAtOnce * width.input} * args_.input.pitch;
#pragma unroll 1
    for (uint32_t item = thread() % kSpan; item < kItems; item += kSpan) {
      const int x = width.origin(corner.x) + item / kChunks, chunk = first_chunk + item % kChunks;
      const uint32_t lines =
          width.contains(x) && chunk < args_.input_chunks ? height.input - (x >= args_.last_width) : 0;
      const uint8_t* source =
          args_.input.data + 16 * chunk +
          int64_t{(corner.image * height.input + y) * width.input + x} * args_.input.pitch;
      uint8_t* target = patch + own_line * kLineBytes + offset_of(item / kChunks, item % kChunks);
#pragma unroll
      for (int line = 0; line < kPatchHeight; line += kLinesAtOnce, source += step) {
        if (line + kLinesAtOnce <= kPatchHeight || line + own_line < kPatchHeight)
          copy_async<uint4>(target + line * kLineBytes, source, static_cast<uint32_t>(y + line) < lines);
      }
    }
  }

  static OCTAVO_DEVICE constexpr bool is_read(int input_line) {
    for (int tap = 0; tap < kHeight.kernel; ++tap) {
      const int origin = input_line - tap * kHeight.dilation;
      if (origin >= 0 && origin % kHeight.stride == 0 && origin / kHeight.stride < kLines) return true;
    }
    return false;
  }

  OCTAVO_DEVICE void multiply(uint32_t patch, uint32_t weights, int (&sums)[kLines][kSums]) const {
    const uint32_t lane = lane_index(), x = (first_pixel() + lane % 8) * kWidth.stride;
    patch += (first_line() + lane / 8 % 2 * kLines) * kHeight.stride * kLineBytes;
#pragma unroll
    for (int step = 0; step < kRowSteps; ++step) {
      // Half a step past the last tap has zero weights, and may read any chunk.
      const auto place = [&](int depth) {
        return offset_of(x + depth / kChunks * kWidth.dilation, depth % kChunks);
      };
      const uint32_t first =
          patch + (lane < 16 ? place(2 * step) : place(std::min(2 * step + 1, kWidth.kernel * kChunks - 1)));
      uint4 fragments[kInputLines];
#pragma unroll
      for (int line = 0; line < kInputLines; ++line) {
        if (is_read(line)) fragments[line] = load_matrices(first + line * kLineBytes);
      }
      multiply_column(fragments, weights + step * kHeight.kernel * kColumns * kStepDepth, sums);
    }
  }

  // One step of every row of the window.
  static OCTAVO_DEVICE void multiply_column(const uint4 (&fragments)[kInputLines], uint32_t weights,
                                            int (&sums)[kLines][kSums]) {
    constexpr bool kSigned = kForm.is_signed;
    const auto fragment = [&](int tap, int line) -> const uint4& {
      return fragments[line * kHeight.stride + tap * kHeight.dilation];
    };
#if __CUDA_ARCH__ == 900
    if constexpr (kForm.uses_wgmma) {
      const SharedMatrix first = SharedMatrix::in_blocks(weights);
      pin(reinterpret_cast<int(&)[kLines * kSums]>(sums));
      begin_products();
#pragma unroll
      for (int i = 0; i < kHeight.kernel * kLines; ++i) {
        const int tap = i / kLines, line = i % kLines;
        wgmma<kColumns, kSigned>(sums[line], fragment(tap, line), first + tap * kColumns * kStepDepth, true);
      }
      commit_products();
      await_products<0>();
      return pin(reinterpret_cast<int(&)[kLines * kSums]>(sums));
    }
#endif
#pragma unroll
    for (int tap = 0; tap < kHeight.kernel; ++tap) {
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        const uint4 b = load_matrices(weights + (tap * kColumns + column) * kStepDepth + 16 * lane_index());
#pragma unroll
        for (int i = 0; i < kMmaPasses * kLines; ++i) {
          const int pass = i / kLines, line = i % kLines;
          mma_pass<kSigned>(pass, sums[line] + column / 2, fragment(tap, line), b.x, b.y);
          if constexpr (kColumns > 8)
            mma_pass<kSigned>(pass, sums[line] + column / 2 + 4, fragment(tap, line), b.z, b.w);
        }
      }
    }
  }

  // Read ahead of the products, which hide the wait. Pixels past an edge repeat the last.
  OCTAVO_DEVICE Borders borders_of(int tile) const {
    Borders borders{};
    if (!kForm.epilogue.has_border_classes || tile >= args_.tiles) return borders;
    const Pixel corner = corner_of(tile);
    const int x = min(corner.x + first_pixel() + lane_index() / 4, args_.width.output.value() - 1);
#pragma unroll
    for (int down = 0; down < 2 * kLines; ++down) {
      const int y = min(corner.y + first_line() + down, args_.height.output.value() - 1);
      borders.words[down / 4] += border_class_of<kForm.epilogue>(args_.epilogue, 0, y, x) << down % 4 * 8;
    }
    return borders;
  }

  OCTAVO_DEVICE void finish(Pixel corner, const int (&sums)[kLines][kSums], const Borders& borders) const {
    const int height = args_.height.output.value(), width = args_.width.output.value();
    const int top = corner.y + first_line(), x = corner.x + first_pixel() + lane_index() / 4;
    const int first_row = (corner.image * height + top) * width + x;
    // Only a matrix's rows can end before its last line does.
    const int end = x < width ? min(args_.rows, (corner.image + 1) * height * width) : 0;
    finish_pixels<kForm.epilogue>(
        args_.epilogue, sums, blockIdx.y * kColumns, args_.columns,
        [&](int line, int half) {
          const int down = half * kLines + line, row = first_row + down * width;
          return Destination{row < end ? row : kNoRow,
                             static_cast<int>(borders.words[down / 4] >> down % 4 * 8 & 0xff)};
        },
        [&](int channel) { return Tables{tables_ + (channel - blockIdx.y * kColumns)}; });
  }

  const Args& args_;
  int team_;
  uint8_t *stages_, *weights_;
  float* tables_;
  // What is loaded next.
  int next_tile_, next_slab_ = 0;
};

}  // namespace octavo::cuda
