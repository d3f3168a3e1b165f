#pragma once

#include "backends/cuda/patch/image_conv.h"
#include "backends/cuda/stem_layers.h"
#include "ir/layer.h"
#include "runtime/weight_cache.h"

// What the launchers of the patch kernels share.

namespace octavo::cuda {

inline WindowForm form_of(const ir::Window& window) {
  return {static_cast<int>(window.kernel), static_cast<int>(window.stride),
          static_cast<int>(window.dilation)};
}

/// The width of a group of columns, of 8 to 64, that wastes little on that many output channels.
int columns_for(int64_t channels);

/// For tiles whose first convolved pixel is a multiple of 4, less `early`.
ImagePatchForm image_patch_form(const ir::Program& program, const StemLayers& layers, int64_t early = 0);

/// What one byte of depth multiplies.
struct DepthEntry {
  /// -1 for padding.
  int64_t tap = -1;
  /// Counted from the first input channel that the group of columns reads.
  int64_t channel = 0;
};

/// INT8 weights as [group of columns][step], for a `depth` of whole steps. If the convolution has groups, a
/// group of columns reads from the input channel of its own first number on.
runtime::Buffer pack_steps(const ir::ConvLayer& conv, std::span<const DepthEntry> depth, int columns,
                           const EpilogueForm& epilogue, runtime::WeightCache& cache);

}  // namespace octavo::cuda
