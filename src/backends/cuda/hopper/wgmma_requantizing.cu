#include "backends/cuda/hopper/wgmma_conv.cuh"

namespace octavo::cuda {

KernelEntry<WgmmaConvArgs> wgmma_requantizing_kernel(int tile) { return find_wgmma_conv<false>(tile); }

}  // namespace octavo::cuda
