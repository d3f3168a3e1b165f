#pragma once

#include <optional>

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cuda {

/// Set if a Requantization can do the work of `epilogue`.
std::optional<Saturation> saturation_of(const ir::Program& program, const ir::Epilogue& epilogue);

/// The most specialised kind that can do the work of `epilogue`.
EpilogueKind kind_of(const ir::Program& program, const ir::Epilogue& epilogue);

/// For runs of that many channels, a power of two.
EpilogueForm::Tensor form_of(const ir::Value& value, int run);
EpilogueForm form_in_runs(const ir::Program& program, const ir::Epilogue& epilogue, int run);
/// For a kernel whose fragments have that many columns, a multiple of 8. A run is one vector of the widest
/// type.
EpilogueForm form_of(const ir::Program& program, const ir::Epilogue& epilogue, int columns);

/// The order of packed columns that suits a form for whole fragments. See GeneralEpilogue::quad_step.
int quad_step_of(const EpilogueForm& form);

/// The epilogue of an INT8 convolution on the device: for a kernel of the given kind. One that cannot be a
/// Requantization is the general one.
class LoadedConvEpilogue {
 public:
  LoadedConvEpilogue(const ir::Program& program, const ir::Epilogue& epilogue, runtime::WeightCache& cache,
                     EpilogueKind kind = EpilogueKind::Requantize);

  /// Puts a fragment of the scales of `first` in front of each of its own. The kernel then reads the outputs'
  /// maps from global memory.
  void alternate_scales(const ir::Epilogue& first, runtime::WeightCache& cache);

  bool is_general() const { return general_.has_value(); }
  /// Those that have a table in GeneralEpilogue::output_scales.
  int mapped_outputs() const { return static_cast<int>(output_scales_.size / scales_.size); }
  int quad_step() const { return quad_step_; }
  /// A value that has no memory gives a null address.
  ConvEpilogue bind(const runtime::Launch& launch) const;

 private:
  const ir::Epilogue& epilogue_;
  bool swaps_outputs_;
  std::optional<runtime::LoadedEpilogue> general_;
  int quad_step_ = 4;
  runtime::Buffer scales_, output_scales_;
  Requantization requantization_;
};

}  // namespace octavo::cuda
