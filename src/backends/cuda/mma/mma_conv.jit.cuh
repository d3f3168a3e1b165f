#pragma once

// mma_conv.cuh for any tile, with straight-line code for one epilogue.

#include <type_traits>

#include "backends/cuda/mma/finish.cuh"
#include "backends/cuda/mma/mma_conv.cuh"

namespace octavo::cuda {

template <MmaForm kForm>
class MmaConv {
 public:
  using Args = MmaConvArgs;
  using Sum = std::conditional_t<kForm.is_half != 0, float, int>;
  static constexpr int kThreads = kForm.tile.threads(), kBlocksPerMultiprocessor = kForm.tile.blocks;

  OCTAVO_DEVICE MmaConv(const Args& args, uint8_t* shared) : args_(args), shared_(shared) {}

  OCTAVO_DEVICE void run() const {
    MmaConvBlock<kForm.tile, kForm.gather, MmaConv, Sum>(args_, shared_).run(kForm.is_signed);
  }

  static OCTAVO_DEVICE void prefetch(const Args& args, Corner at) {
    constexpr int kRows = kForm.tile.rows(), kColumns = kForm.tile.columns();
    if (is_interleaved(args)) return;
    prefetch_operand<kForm.epilogue, kThreads>(args.epilogue.general.args, at.row,
                                               min(kRows, args.shape.rows - at.row), at.column,
                                               min(kColumns, args.shape.columns - at.column));
  }

  template <int kDown>
  static OCTAVO_DEVICE void finish(const Args& args, Corner at, const Sum (&sums)[kDown][kFragmentSums]) {
    const ir::EpilogueArgs& epilogue = args.epilogue.general.args;
    const ConvShape& shape = args.shape;
    finish_pixels<kForm.epilogue, 8 * kDown>(
        epilogue, sums, at.column, shape.columns,
        [&](int fragment, int half) {
          const int own = at.row + 16 * fragment + 8 * half + lane_index() / 4;
          const int row = own >= shape.rows ? kNoRow : is_interleaved(args) ? shape.output_row(own) : own;
          const Pixel pixel = shape.output_pixel(own);
          return Destination{row, border_class_of<kForm.epilogue>(epilogue, row, pixel.y, pixel.x)};
        },
        [&](int channel) { return GlobalTables<kForm.epilogue>{epilogue, channel}; });
  }

 private:
  static OCTAVO_DEVICE bool is_interleaved(const Args& args) {
    return kForm.gather != Gather::Matrix && args.shape.interleaved;
  }

  const Args& args_;
  uint8_t* shared_;
};

}  // namespace octavo::cuda
