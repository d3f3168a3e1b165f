#pragma once

#include <string>

#include "backends/cuda/epilogue/pointwise.h"
#include "backends/cuda/libraries/shared_library.h"
#include "backends/cuda/tactics.h"

namespace octavo::cuda {

/// A float convolution whose sums a library writes to the workspace, from where the epilogue takes them.
class LibraryConv : public runtime::Kernel {
 public:
  LibraryConv(const LayerCursor& cursor, runtime::WeightCache& cache);

  size_t workspace_bytes() const final { return sums_bytes_ + scratch_bytes; }
  void run(const runtime::Launch& launch) const final;
  bool needs_warm_up() const final { return true; }

 protected:
  /// Writes dense rows of sums.
  virtual void multiply(Stream& stream, void* input, void* sums, void* scratch) const = 0;

  const ir::ConvLayer& conv;
  /// Of the input, the weights and the sums. They are added up in FP32 either way.
  DType type;
  int64_t input_pitch;
  /// As pack_channels_last leaves them, inputs first for a transposed convolution.
  runtime::Buffer weights;
  size_t scratch_bytes = 0;

 private:
  size_t sums_bytes_;
  EpiloguePass epilogue_;
};

/// A tactic for a LibraryConv that has a member is_supported(). If the library that `kOpen` returns is
/// missing, or declines, our own kernel runs.
template <class KernelType, auto kOpen>
runtime::Tactic make_library_tactic(std::string name, const LayerCursor& cursor) {
  if (cursor.program[cursor.conv(DType::Float32)->input].type == DType::Float16) name += " fp16";
  // A library's kernel overlaps neither of its neighbours, as ours do from Hopper on.
  const double launches = cursor.device.compute_capability >= 90 ? 4 : 2;
  return {std::move(name),
          [cursor](runtime::WeightCache& cache) -> std::unique_ptr<runtime::Kernel> {
            if (!kOpen().is_complete()) return make_float_conv(cursor, cache);
            if (auto kernel = std::make_unique<KernelType>(cursor, cache); kernel->is_supported())
              return kernel;
            return make_float_conv(cursor, cache);
          },
          1,
          {.launches = launches, .result_passes = 3}};
}

}  // namespace octavo::cuda
