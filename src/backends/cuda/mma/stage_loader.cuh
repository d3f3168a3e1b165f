#pragma once

#include "backends/cuda/kernels/ptx.cuh"
#include "backends/cuda/mma/mma_conv.h"
#include "backends/cuda/mma/register_operands.cuh"

namespace octavo::cuda {

/// Where a chunk of 16 bytes lies in lines of kDepth bytes. The swizzle puts the eight rows of an ldmatrix in
/// different banks.
template <int kDepth>
OCTAVO_DEVICE uint32_t swizzled(uint32_t line, uint32_t chunk) {
  return line * kDepth + ((chunk ^ line * kDepth / 128 % (kDepth / 16)) << 4);
}

struct Corner {
  int row, column;
};

/// One thread's share of the copies into a stage: the same chunk of every few rows and columns. Without
/// asynchronous copies the chunks wait in registers, so that their latency still overlaps the products.
template <MmaTile kTile, Gather kGather>
class StageLoader {
 public:
  /// What a thread's chunk of depth reads, in every row.
  struct Tap {
    bool exists;
    int down, across;
    uint32_t pixel, channel;
    /// In the weights.
    int depth;
  };

  OCTAVO_DEVICE explicit StageLoader(const MmaConvArgs& args) : args_(args) {}

  OCTAVO_DEVICE void aim_at(Corner corner) {
    const ConvShape& shape = args_.shape;
    const int row = corner.row + line(0);
    column_ = corner.column + line(0);
    if constexpr (kGather == Gather::Matrix) {
      first_ = row;
    } else {
      first_ = shape.first_input(corner.column);
#pragma unroll
      for (int i = 0; i < kRowCopies; ++i) {
        const int own = kIsLine ? max(row + i * kStride - shape.width.pad, 0) : row + i * kStride;
        const Pixel at = pixel_of(min(own, shape.rows - 1), shape.height, shape.width);
        const int y = shape.height.origin(at.y), x = kIsLine ? at.x : shape.width.origin(at.x);
        origins_[i] = {pixel_number(at.image * shape.height.input + y, x), y, x};
      }
    }
  }

  /// From now on it reads nothing.
  OCTAVO_DEVICE void stop() { column_ = kStopped; }

  /// Apart from start(), so that its divisions can hide among earlier products.
  OCTAVO_DEVICE Tap tap_at(int step, int word = 0) const {
    const ConvShape& shape = args_.shape;
    const int depth = step * kDepth + chunk() * 16 + 4 * word;
    const bool exists = (column_ != kStopped) & (kIsLine || depth < shape.depth());
    if constexpr (kGather == Gather::Matrix) return {exists, 0, 0, 0, static_cast<uint32_t>(depth), depth};
    const auto [tap, channel] = shape.span.divide(depth);
    const auto [tap_y, tap_x] = kIsLine ? Divisor::Result{tap, 0} : shape.kernel_width.divide(tap);
    const int down = tap_y * shape.height.dilation, across = tap_x * shape.width.dilation;
    return {exists,
            down,
            across,
            pixel_number(down, across),
            static_cast<uint32_t>(first_ + channel),
            depth + (kTaps - 1) * tap * shape.span.value()};
  }

  /// Starts the copies for a tile's `step`th stage.
  OCTAVO_DEVICE void start(uint8_t* stage, uint32_t step, const Tap& tap) {
    if constexpr (kGather == Gather::Matrix && kHasAsyncCopies) {
      copy_rows(stage, tap);
    } else {
#pragma unroll
      for (int i = 0; i < kRowCopies; ++i) {
        if constexpr (kGather == Gather::Image) {
#pragma unroll
          for (int word = 0; word < 4; ++word) gather<uint32_t>(stage, i, tap_at(step, word), word);
        } else {
          gather<uint4>(stage, i, tap, 0);
        }
      }
    }
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      const uint32_t depth = tap.depth + t * args_.shape.span.value(), columns = args_.shape.padded_columns();
      const uint8_t* weights = step_from(args_.weights + (depth % kPanelDepth ^ line(0) % 8 << 4),
                                         depth / kPanelDepth * columns + column_, kPanelDepth);
#pragma unroll
      for (int i = 0; i < kColumnCopies; ++i)
        copy<uint4>(stage, kRowCopies + t * kColumnCopies + i, 0, weights + i * kStride * kPanelDepth,
                    has_column(i, columns));
    }
    commit_copies();
  }

  /// Ends this thread's copies into `stage`. kLater stages have been started since, if copies are
  /// asynchronous, and otherwise none.
  template <int kLater>
  OCTAVO_DEVICE void settle(uint8_t* stage) const {
    await_copies<kLater>();
#pragma unroll
    for (int i = 0; i < kCopies && !kHasAsyncCopies; ++i) {
      if (has_copy(i)) *reinterpret_cast<uint4*>(target(stage, i)) = held_[i];
    }
  }

 private:
  static constexpr int kDepth = kTile.depth, kChunks = kDepth / 16, kStride = kTile.threads() / kChunks;
  static constexpr bool kIsLine = kGather == Gather::Line;
  static constexpr int kTaps = kTile.taps, kInputLines = kTile.input_lines();
  static constexpr int kRowCopies = ceil_div(kInputLines, kStride), kColumnCopies = kTile.columns() / kStride,
                       kCopies = kRowCopies + kTaps * kColumnCopies;
  static_assert(kTile.rows() % kStride == 0 && kTile.columns() % kStride == 0 && kStride % 8 == 0);
  static constexpr uint32_t kStopped = INT32_MAX;

  static OCTAVO_DEVICE uint32_t chunk() { return threadIdx.x % kChunks; }
  static OCTAVO_DEVICE uint32_t line(int i) { return threadIdx.x / kChunks + i * kStride; }
  static OCTAVO_DEVICE constexpr bool is_halo(int i) { return kIsLine && i + 1 == kRowCopies; }
  static OCTAVO_DEVICE bool has_copy(int i) { return !is_halo(i) || line(0) < kHaloLines; }
  static OCTAVO_DEVICE uint8_t* target(uint8_t* stage, int i) {
    const int lines = i < kRowCopies ? i * kStride : kInputLines + (i - kRowCopies) * kStride;
    return stage + swizzled<kDepth>(line(0), chunk()) + lines * kDepth;
  }
  // It wraps around for a place outside the image, and a tap that is inside brings it back.
  OCTAVO_DEVICE uint32_t pixel_number(uint32_t y, uint32_t x) const {
    return y * args_.shape.width.input + x;
  }

  template <class Unit>
  OCTAVO_DEVICE void copy(uint8_t* stage, int i, int word, const uint8_t* source, bool valid) {
    if constexpr (kHasAsyncCopies) {
      copy_async<Unit>(target(stage, i) + 4 * word, source, valid);
    } else if (kGather == Gather::Matrix || i >= kRowCopies) {
      // Only a window's padding must be zero. All else that is left out meets zeros, or makes no result.
      reload_if(valid, source, held_[i]);
    } else {
      reinterpret_cast<Unit*>(held_ + i)[word] =
          valid ? __ldcg(reinterpret_cast<const Unit*>(source)) : Unit{};
    }
  }

  // The first form takes fewer instructions, and the second fewer of the registers that Turing is short of.
  OCTAVO_DEVICE bool has_column(int i, uint32_t columns) const {
    return kHasAsyncCopies ? i * kStride < static_cast<int>(columns - column_)
                           : column_ + i * kStride < columns;
  }

  // What gather() does for a matrix, in half the instructions. Each of those delays a product.
  OCTAVO_DEVICE void copy_rows(uint8_t* stage, const Tap& tap) {
    const uint8_t* source = step_from(args_.input.data + tap.channel, first_, args_.input.pitch);
    int rows = tap.exists ? args_.shape.rows - first_ : 0;
    asm("" : "+r"(rows));
#pragma unroll
    for (int i = 0; i < kRowCopies; ++i, source += int64_t{kStride} * args_.input.pitch)
      copy<uint4>(stage, i, 0, source, i * kStride < rows);
  }

  template <class Unit>
  OCTAVO_DEVICE void gather(uint8_t* stage, int i, const Tap& tap, int word) {
    const ConvShape& shape = args_.shape;
    uint32_t pixel = first_ + i * kStride;
    bool is_inside = pixel < shape.rows;
    if constexpr (kGather != Gather::Matrix) {
      pixel = origins_[i].pixel + tap.pixel;
      is_inside = shape.height.contains(origins_[i].y + tap.down) &
                  (kIsLine || shape.width.contains(origins_[i].x + tap.across));
    }
    if (is_halo(i)) is_inside &= line(0) + 1 < kHaloLines;
    if (kHasAsyncCopies && !has_copy(i)) return;
    copy<Unit>(stage, i, word, step_from(args_.input.data + tap.channel, pixel, args_.input.pitch),
               tap.exists & is_inside);
  }

  const MmaConvArgs& args_;
  // The thread's first row of a matrix, or else the tile's first input channel.
  int first_;
  // The thread's first.
  uint32_t column_;
  struct {
    uint32_t pixel;
    int y, x;
  } origins_[kRowCopies];
  uint4 held_[kCopies]{};
};

}  // namespace octavo::cuda
