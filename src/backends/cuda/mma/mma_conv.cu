// mma_conv.cuh with the two epilogues that let it run any layer with no compiler.

#include <type_traits>

#include "backends/cuda/mma/mma_conv.cuh"

namespace octavo::cuda {
namespace {

struct RequantizingFinish {
  static OCTAVO_DEVICE void prefetch(const MmaConvArgs&, Corner) {}

  template <int kDown>
  static OCTAVO_DEVICE void finish(const MmaConvArgs& args, Corner at,
                                   const int (&sums)[kDown][kFragmentSums]) {
    const Requantization& how = args.epilogue.requantization;
    FragmentRows rows[kDown];
    FragmentBytes residuals[kDown];
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      rows[i] = FragmentRows::at(args.shape, at.row + 16 * i);
      residuals[i] = load_residual(how, rows[i], at.column, args.shape.columns);
    }
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      store_fragment(how, rows[i], at.column, args.shape.columns,
                     requantize(how, sums[i], how.scales + at.column / 2, &residuals[i]));
    }
  }
};

struct GeneralFinish {
  static OCTAVO_DEVICE void prefetch(const MmaConvArgs&, Corner) {}

  template <int kDown>
  static OCTAVO_DEVICE void finish(const MmaConvArgs& args, Corner at,
                                   const int (&sums)[kDown][kFragmentSums]) {
    finish_fragments<kDown, 1>(args.epilogue.general, args.shape, sums[0], at.column,
                               args.epilogue.requantization.scales + at.column / 2, [&](int down, int half) {
                                 return at.row + 16 * down + 8 * half + lane_index() / 4;
                               });
  }
};

template <int kTile, class Finish, Gather kGather = Gather::Window>
__global__ __launch_bounds__(kMmaTiles[kTile].threads(), kMmaTiles[kTile].blocks) void mma_conv(
    const __grid_constant__ MmaConvArgs args) {
  extern __shared__ __align__(128) uint8_t stages[];
  MmaConvBlock<kMmaTiles[kTile], kGather, Finish>(args, stages).run(args.input.is_signed);
}

}  // namespace

KernelEntry<MmaConvArgs> mma_conv_kernel(int tile, bool general) {
  static const KernelEntry<MmaConvArgs> kernels[kMmaTiles.size()][2] = {
      {mma_conv<0, RequantizingFinish>, mma_conv<0, GeneralFinish>},
      {mma_conv<1, RequantizingFinish>, mma_conv<1, GeneralFinish>},
      {mma_conv<2, RequantizingFinish>, mma_conv<2, GeneralFinish>}};
  return kernels[tile][general];
}

KernelEntry<MmaConvArgs> mma_image_kernel() {
  return mma_conv<kMmaTiles.size() - 1, GeneralFinish, Gather::Image>;
}

}  // namespace octavo::cuda
