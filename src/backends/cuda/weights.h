#pragma once

#include "backends/cuda/conv_problem.h"
#include "runtime/weight_cache.h"

namespace octavo::cuda {

/// The order of the input channels within each 64 bytes of depth.
enum class DepthOrder {
  Plain,
  /// For activations that stay in the registers where an earlier product left them.
  Fragment,
};

/// A problem's INT8 weights, or its float ones as FP16, with the columns of each fragment in the order that
/// GeneralEpilogue::quad_step describes, and with zeros up to whole fragments and panels.
class WeightMatrix {
 public:
  WeightMatrix(const ir::ConvLayer& conv, const ConvProblem& problem, int quad_step,
               DepthOrder order = DepthOrder::Plain);

  /// Appends `bytes` of depth, 64 or 128, for each of some columns, in wgmma's swizzle of that width.
  void append_block(int first_column, int columns, int first_depth, int bytes,
                    std::vector<std::byte>& to) const;

 private:
  size_t pitch_;
  std::vector<std::byte> bytes_;
};

/// A WeightMatrix as panels.
runtime::Buffer pack_panels(const ir::ConvLayer& conv, const ConvProblem& problem, int quad_step,
                            runtime::WeightCache& cache);

/// The same for two layers of one geometry, whose fragments of columns alternate.
runtime::Buffer pack_alternating_panels(const ir::ConvLayer& first, const ir::ConvLayer& second,
                                        const ConvProblem& problem, int quad_step,
                                        runtime::WeightCache& cache);

/// Float weights as [output channel][tap][input of the group], or with `inputs_first` as
/// [input channel][tap][output of the group].
runtime::Buffer pack_channels_last(const ir::ConvLayer& conv, bool inputs_first, DType type,
                                   runtime::WeightCache& cache);

}  // namespace octavo::cuda
