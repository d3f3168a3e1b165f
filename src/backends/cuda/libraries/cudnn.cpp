#include "backends/cuda/libraries/shared_library.h"
#include "backends/cuda/plan/effort.h"
#include "backends/cuda/tactics.h"

#ifdef OCTAVO_CUDNN
#include "backends/cuda/libraries/cudnn_api.h"
#endif

namespace octavo::cuda {

#ifdef OCTAVO_CUDNN
namespace {

// A transposed convolution is the gradient of an ordinary one with respect to its input.
ops::Convolution convolution_of(const ir::ConvGeometry& g) {
  ops::Convolution form{
      ops::Convolution::Output, g.batch, g.input_channels, g.output_channels, g.groups, g.height, g.width};
  if (g.transposed) {
    form.result = ops::Convolution::Input;
    std::swap(form.channels, form.filters);
    for (ops::Window* window : {&form.height, &form.width}) std::swap(window->input, window->output);
  }
  return form.with_exact_padding();
}

class CudnnConv final : public LibraryConv {
 public:
  CudnnConv(const LayerCursor& cursor, runtime::WeightCache& cache)
      : LibraryConv(cursor, cache),
        plans_(plan_cudnn(cursor.device,
                          {.form = convolution_of(conv.geometry),
                           .type = type,
                           .first_pitch = input_pitch,
                           .sums_plainly = true},
                          1)) {
    if (is_supported()) scratch_bytes = plans_[0].scratch_bytes;
  }

  bool is_supported() const { return !plans_.empty(); }

 private:
  void multiply(Stream& stream, void* input, void* sums, void* scratch) const override {
    plans_[0].run(stream, {input, weights.data(), sums}, static_cast<std::byte*>(scratch));
  }

  std::vector<CudnnPlan> plans_;
};

}  // namespace
#endif

void offer_cudnn(const LayerCursor& cursor, [[maybe_unused]] Tactics& tactics) {
  const ir::ConvLayer* conv = cursor.conv(DType::Float32);
  if (!conv || conv->geometry.is_matrix_product()) return;
  // Our own kernel is the better one for depthwise layers, whose epilogue it fuses.
  const bool depthwise = conv->geometry.groups > 1 && conv->geometry.group_inputs() == 1;
  if (depthwise) return;
#ifdef OCTAVO_CUDNN
  runtime::Tactic& tactic = tactics.emplace_back(make_library_tactic<CudnnConv, cudnn>("cudnn", cursor));
  if (cursor.program[conv->input].type == DType::Float16)
    tactic.effort.compute_ms = unaligned_library_ms(cursor.device, conv->geometry);
#else
  warn_of_build_without_cudnn();
#endif
}

}  // namespace octavo::cuda
