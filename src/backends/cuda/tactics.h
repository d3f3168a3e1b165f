#pragma once

#include "backends/cuda/stream.h"
#include "runtime/backend.h"

namespace octavo::cuda {

/// The place in a program for which tactics are wanted.
struct LayerCursor {
  /// It may be absent, so an offer reads only its DeviceSpec.
  const Device& device;
  const ir::Program& program;
  size_t position = 0;

  /// The layer `ahead` places on, or null if there is none or it is of another kind.
  template <class Work>
  const Work* layer(size_t ahead = 0) const {
    return position + ahead < program.layers.size() ? program.layers[position + ahead].as<Work>() : nullptr;
  }
  /// The same, but only a convolution with weights of the given type.
  const ir::ConvLayer* conv(DType weights, size_t ahead = 0) const {
    const auto* found = layer<ir::ConvLayer>(ahead);
    return found && found->weights.tensor.type() == weights ? found : nullptr;
  }
  /// The layer, if it is a convolution whose factors are INT8, or are rounded to FP16 as its input is.
  const ir::ConvLayer* tensor_core_conv() const {
    const auto* found = layer<ir::ConvLayer>();
    return found && program[found->input].type != DType::Float32 ? found : nullptr;
  }
};

/// Whether the epilogue is no more than scales and offsets, with one output.
inline bool is_affine(const ir::Epilogue& epilogue) {
  return epilogue.combine == ir::Combine::None && epilogue.outputs.size() == 1 &&
         epilogue.activation.kind == ir::ActivationKind::Identity;
}

using Tactics = std::vector<runtime::Tactic>;

/// A tactic that makes KernelType(cursor, cache, options...).
template <class KernelType, class... Options>
runtime::Tactic make_tactic(std::string name, size_t layer_count, const LayerCursor& cursor,
                            Options... options) {
  return {std::move(name),
          [=](runtime::WeightCache& cache) -> std::unique_ptr<runtime::Kernel> {
            return std::make_unique<KernelType>(cursor, cache, options...);
          },
          layer_count};
}

/// For a tactic that knows more of its time than its layers tell.
inline runtime::Tactic priced(runtime::Tactic tactic, const runtime::Effort& effort) {
  tactic.effort = effort;
  return tactic;
}

inline runtime::Tactic sized(runtime::Tactic tactic, const runtime::Footprint& footprint) {
  tactic.footprint = footprint;
  return tactic;
}

// Each appends the tactics of one family of kernels that suit the layer, its best guess first.
void offer_pooled_stem(const LayerCursor& cursor, Tactics& tactics);
void offer_stem(const LayerCursor& cursor, Tactics& tactics);
void offer_depthwise(const LayerCursor& cursor, Tactics& tactics);
void offer_formed_depthwise(const LayerCursor& cursor, Tactics& tactics);
void offer_wgmma_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_mma_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_formed_mma_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_sliced_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_product_pair(const LayerCursor& cursor, Tactics& tactics);
void offer_tiled_attention(const LayerCursor& cursor, Tactics& tactics);
void offer_patch_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_pooled_image_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_image_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_short_attention(const LayerCursor& cursor, Tactics& tactics);
void offer_streamed_attention(const LayerCursor& cursor, Tactics& tactics);
void offer_column_pass(const LayerCursor& cursor, Tactics& tactics);
void offer_excite(const LayerCursor& cursor, Tactics& tactics);
void offer_cublas(const LayerCursor& cursor, Tactics& tactics);
void offer_cudnn(const LayerCursor& cursor, Tactics& tactics);
void offer_float_conv(const LayerCursor& cursor, Tactics& tactics);
void offer_float_depthwise(const LayerCursor& cursor, Tactics& tactics);
void offer_norm(const LayerCursor& cursor, Tactics& tactics);
void offer_wgmma_attention(const LayerCursor& cursor, Tactics& tactics);
void offer_attention(const LayerCursor& cursor, Tactics& tactics);
void offer_region(const LayerCursor& cursor, Tactics& tactics);
void offer_pool(const LayerCursor& cursor, Tactics& tactics);
void offer_resample(const LayerCursor& cursor, Tactics& tactics);
void offer_pointwise(const LayerCursor& cursor, Tactics& tactics);
/// For TopK, CumSum, the scatters and RoiAlign, whose kernels count in 64 bits and take empty results.
void offer_nodes(const LayerCursor& cursor, Tactics& tactics);
/// For a NodeLayer.
void offer_training(const LayerCursor& cursor, Tactics& tactics);
/// Puts a bottleneck in front of the tactics so far where it is likely to beat them.
void offer_bottlenecks(const LayerCursor& cursor, Tactics& tactics);

/// Our own kernel for any float convolution, which stands in when a library declines one.
std::unique_ptr<runtime::Kernel> make_float_conv(const LayerCursor& cursor, runtime::WeightCache& cache);

}  // namespace octavo::cuda
