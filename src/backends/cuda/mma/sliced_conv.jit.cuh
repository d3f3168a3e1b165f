#pragma once

// INT8 or FP16 convolution of few pixels, whose time is all latency. Tiles are small, so that every
// multiprocessor has one, and a block's warps share a tile's depth among them, which is called sliced-K. No
// warp then needs what another has loaded, so operands go straight from memory to registers, most or all of
// them at once. A thread takes 16 neighbouring bytes of a row and of a column: the order of a sum does not
// matter if both agree.

#include <type_traits>

#include "backends/cuda/mma/finish.cuh"
#include "backends/cuda/mma/register_operands.cuh"
#include "backends/cuda/mma/sliced_conv.h"

namespace octavo::cuda {

template <SlicedForm kForm>
class SlicedConv {
 public:
  using Args = SlicedArgs;
  static constexpr int kThreads = 32 * kForm.warps, kBlocksPerMultiprocessor = 1;

  OCTAVO_DEVICE SlicedConv(const Args& args, uint8_t* shared)
      : args_(args), shape_(args.shape), partial_(reinterpret_cast<Quad*>(shared) + lane_index()) {
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      const int row = min(row_of(i), shape_.rows - 1);
      const Pixel at = pixel_of(row, shape_.height, shape_.width);
      const int y = shape_.height.origin(at.y), x = shape_.width.origin(at.x);
      origins_[i] = {kForm.is_matrix ? offset_of(0, row) : offset_of(at.image * shape_.height.input + y, x),
                     y, x};
    }
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) {
      constexpr EpilogueForm kEpilogue = kForm.epilogue;
      constexpr uint32_t kRun = kEpilogue.run;
      const uint32_t channel = blockIdx.y * kColumns + lane_index() / 8u * kRun + lane_index() / 4u % 2 +
                               kEpilogue.channel_of(2 * j);
      // The inverse of channel_of_column() in conv.h.
      const uint32_t column = channel / 64 * 64 + channel % 16 / 2 * 8 + channel % 64 / 16 * 2 + channel % 2;
      columns_[j] = panel_offset(column, lane_index() % 4);
    }
  }

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
    // A warp finishes the fragment of its own number.
    const uint32_t warp = threadIdx.x / 32;
    const int channel = Epilogue::first_channel(blockIdx.y * kColumns);
    const Epilogue epilogue(args_.epilogue, channel, shape_.columns, {args_.epilogue, channel});
    uint4 weights[kInFlight][kColumns / 8];
    load_weights(0, warp, weights);
    await_previous_kernel();
    Destination to[2];
    typename Epilogue::Operand operands[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int own = row_of(2 * warp + half), row = warp < kFragments && own < shape_.rows ? own : kNoRow;
      const Pixel at = pixel_of(own, shape_.height, shape_.width);
      to[half] = {row, border_class_of<kForm.epilogue>(args_.epilogue, row, at.y, at.x)};
      operands[half] = epilogue.fetch(row);
    }

    Sum sums[kFragments][kSums]{};
#pragma unroll
    for (int first = 0; first < kSlices; first += kInFlight * kWarps) {
      if (first > 0) load_weights(first, warp, weights);
      multiply(first, warp, weights, sums);
    }
    if (!add_up(warp, sums)) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float values[kSums / 2];
#pragma unroll
      for (int i = 0; i < kSums / 2; ++i) values[i] = static_cast<float>(sums[0][sum_index(half, i)]);
      epilogue.scale(values, to[half].border_class);
      epilogue.finish(to[half].row, values, operands[half]);
    }
  }

 private:
  static constexpr int kFragments = kForm.fragments, kColumns = kForm.columns, kSums = kColumns / 2;
  static constexpr int kWarps = kForm.warps, kInFlight = kForm.in_flight, kSlices = kForm.slices();
  using Sum = std::conditional_t<kForm.is_half != 0, float, int>;
  using Quad = std::conditional_t<kForm.is_half != 0, float4, int4>;
  using Epilogue = FormedEpilogue<kForm.epilogue, kSums / 2, HeldTables<kForm.epilogue, kSums / 2>>;

  static OCTAVO_DEVICE int row_of(int i) { return (blockIdx.x * kFragments * 2 + i) * 8 + lane_index() / 4; }

  // It wraps around for a place outside the image, and a tap that is inside brings it back.
  OCTAVO_DEVICE uint32_t offset_of(uint32_t y, uint32_t x) const {
    return (y * shape_.width.input + x) * args_.input.pitch;
  }

  // The warps take the slices from `first` on in turn. Past the last, weights repeat and activations are
  // zero.
  OCTAVO_DEVICE void load_weights(uint32_t first, uint32_t warp,
                                  uint4 (&weights)[kInFlight][kColumns / 8]) const {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t slice = min(first + i * kWarps + warp, kSlices - 1u);
      const uint32_t panel = slice / 2 * kPanelDepth * shape_.padded_columns();
#pragma unroll
      for (int j = 0; j < kColumns / 8; ++j)
        weights[i][j] = load_streaming(args_.weights + (panel + (columns_[j] ^ slice % 2 * kSliceDepth)));
    }
  }

  OCTAVO_DEVICE void load_activations(uint32_t slice, uint4 (&rows)[2 * kFragments]) const {
    const uint32_t depth = slice * kSliceDepth + lane_index() % 4 * 16,
                   tap = kForm.taps > 1 ? depth / kForm.span : 0;
    const int down = tap / kForm.kernel_width * shape_.height.dilation,
              across = tap % kForm.kernel_width * shape_.width.dilation;
    const uint32_t offset = offset_of(down, across) + depth - tap * kForm.span;
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      const bool is_inside =
          shape_.height.contains(origins_[i].y + down) & shape_.width.contains(origins_[i].x + across);
      rows[i] = load_chunk((depth < kForm.taps * kForm.span) & (kForm.is_matrix || is_inside),
                           args_.input.data + (origins_[i].offset + offset), depth - tap * kForm.span);
    }
  }

  // `first` counts the bytes of the pixel before the chunk. Zeros follow a pixel's last piece.
  static OCTAVO_DEVICE uint4 load_chunk(bool wanted, const uint8_t* address, uint32_t first) {
    constexpr int kPiece = kForm.piece;
    if constexpr (kPiece == 16) return load_if(wanted, address);
    uint32_t words[4]{};
#pragma unroll
    for (int at = 0; at < 16; at += kPiece) {
      uint32_t piece[ceil_div(kPiece, 4)]{};
      if (wanted && first + at < kForm.pixel_bytes) load_words<kPiece>(address + at, piece);
#pragma unroll
      for (int w = 0; w < ceil_div(kPiece, 4); ++w) words[at / 4 + w] |= piece[w] << at % 4 * 8;
    }
    return {words[0], words[1], words[2], words[3]};
  }

  OCTAVO_DEVICE void multiply(uint32_t first, uint32_t warp, const uint4 (&weights)[kInFlight][kColumns / 8],
                              Sum (&sums)[kFragments][kSums]) const {
    uint4 rows[kInFlight][2 * kFragments];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) load_activations(first + i * kWarps + warp, rows[i]);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
      for (int at = 0; at < 2 * kFragments; ++at) {
        const int f = at % kFragments, product = at / kFragments;
        const uint4 left = operand_of(rows[i][2 * f], rows[i][2 * f + 1], product);
#pragma unroll
        for (int k = 0; k < kMmaPasses * kColumns / 8; ++k) {
          const int pass = k / (kColumns / 8), j = k % (kColumns / 8);
          mma_pass<kForm.is_signed != 0>(pass, sums[f] + 4 * j, left, word_of(weights[i][j], 2 * product),
                                         word_of(weights[i][j], 2 * product + 1));
        }
      }
    }
  }

  // Leaves the totals of the warp's own fragment in sums[0]. False if it has none.
  OCTAVO_DEVICE bool add_up(uint32_t warp, Sum (&sums)[kFragments][kSums]) const {
    if constexpr (kWarps == 1) return true;
    const auto place = [&](uint32_t from, uint32_t fragment, int i) -> Quad& {
      return (partial_ + (from * kFragments + fragment) * (kSums / 4 * 32))[i / 4 * 32];
    };
#pragma unroll
    for (int i = 0; i < kFragments * kSums; i += 4) {
      const Sum* own = &sums[i / kSums][i % kSums];
      place(warp, 0, i) = {own[0], own[1], own[2], own[3]};
    }
    __syncthreads();
    if (warp >= kFragments) return false;
#pragma unroll
    for (int i = 0; i < kSums; i += 4) {
      Sum* total = sums[0] + i;
      total[0] = total[1] = total[2] = total[3] = 0;
#pragma unroll
      for (int from = 0; from < kWarps; ++from) {
        const Quad part = place(from, warp, i);
        total[0] += part.x, total[1] += part.y, total[2] += part.z, total[3] += part.w;
      }
    }
    return true;
  }

  const Args& args_;
  const ConvShape& shape_;
  Quad* partial_;
  // Of the windows of the thread's rows.
  struct {
    uint32_t offset;
    int y, x;
  } origins_[2 * kFragments];
  // The offsets of the thread's chunk of its columns, in the first half of a panel.
  uint32_t columns_[kColumns / 8];
};

}  // namespace octavo::cuda
