#pragma once

#include "backends/cuda/stream.h"
#include "runtime/backend.h"

namespace octavo::cuda {

/// The place in a program for which tactics are wanted.
struct Site {
  const Device& device;
  const runtime::Program& program;
  size_t position = 0;

  /// The layer `ahead` places on, or null if there is none or it is of another kind.
  template <class Work>
  const Work* layer(size_t ahead = 0) const {
    return position + ahead < program.layers.size() ? program.layers[position + ahead].as<Work>() : nullptr;
  }
  /// The same, but only a convolution with weights of the given type.
  const runtime::ConvLayer* conv(DType weights, size_t ahead = 0) const {
    const auto* found = layer<runtime::ConvLayer>(ahead);
    return found && found->weights.tensor.type() == weights ? found : nullptr;
  }
};

/// Whether the epilogue is no more than scales and offsets, with one output.
inline bool is_affine(const runtime::Epilogue& epilogue) {
  return epilogue.combine == runtime::Combine::None && epilogue.outputs.size() == 1 &&
         epilogue.activation.kind == runtime::ActivationKind::Identity;
}

using Tactics = std::vector<runtime::Tactic>;

/// A tactic that makes KernelType(site, cache, options...).
template <class KernelType, class... Options>
runtime::Tactic make_tactic(std::string name, size_t layer_count, const Site& site, Options... options) {
  return {std::move(name),
          [=](runtime::WeightCache& cache) -> std::unique_ptr<runtime::Kernel> {
            return std::make_unique<KernelType>(site, cache, options...);
          },
          layer_count};
}

// Each appends the tactics of one family of kernels that suit the site, its best guess first.
void offer_pooled_stem(const Site& site, Tactics& tactics);
void offer_stem(const Site& site, Tactics& tactics);
void offer_depthwise(const Site& site, Tactics& tactics);
void offer_wgmma_conv(const Site& site, Tactics& tactics);
void offer_mma_conv(const Site& site, Tactics& tactics);
void offer_cublas(const Site& site, Tactics& tactics);
void offer_cudnn(const Site& site, Tactics& tactics);
void offer_float_conv(const Site& site, Tactics& tactics);
void offer_norm(const Site& site, Tactics& tactics);
void offer_wgmma_attention(const Site& site, Tactics& tactics);
void offer_attention(const Site& site, Tactics& tactics);
void offer_copy(const Site& site, Tactics& tactics);
void offer_global_pool(const Site& site, Tactics& tactics);
void offer_pool(const Site& site, Tactics& tactics);
void offer_resample(const Site& site, Tactics& tactics);
void offer_pointwise(const Site& site, Tactics& tactics);
/// For a NodeLayer.
void offer_training(const Site& site, Tactics& tactics);
/// Puts a chain in front of the tactics so far where it is likely to beat them.
void offer_chains(const Site& site, Tactics& tactics);

/// Our own kernel for any float convolution, which stands in when a library declines one.
std::unique_ptr<runtime::Kernel> make_float_conv(const Site& site, runtime::WeightCache& cache);

}  // namespace octavo::cuda
