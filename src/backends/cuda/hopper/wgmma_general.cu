#include "backends/cuda/hopper/wgmma_conv.cuh"

namespace octavo::cuda {

KernelEntry<WgmmaConvArgs> wgmma_general_kernel(int tile) { return find_wgmma_conv<true>(tile); }

}  // namespace octavo::cuda
