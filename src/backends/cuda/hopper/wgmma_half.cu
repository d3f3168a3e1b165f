#include "backends/cuda/hopper/wgmma_conv.cuh"

namespace octavo::cuda {

template KernelEntry<WgmmaConvArgs> wgmma_conv_kernel<EpilogueKind::Half>(int tile);

}  // namespace octavo::cuda
