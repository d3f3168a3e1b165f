#include <algorithm>
#include <optional>

#include "backends/cpu/conv/onednn.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/region/finish_rows.h"
#include "base/parallel.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

bool is_dense_float(const Value& value) {
  return value.type == DType::Float32 && value.pitch == value.channels();
}

// The epilogue as oneDNN's bias and post-operation, where that is the same function.
std::optional<DnnlConv::Tail> as_dnnl_tail(const Program& program, const Epilogue& epilogue) {
  const Epilogue::Output& output = epilogue.outputs[0];
  const Activation& activation = epilogue.activation;
  const bool relu =
      activation.kind == ActivationKind::Clamp && activation.alpha == 0 && activation.beta == INFINITY;
  if (epilogue.outputs.size() > 1 || !is_dense_float(program[output.value]) || output.scale != 1 ||
      !output.channel_scale.empty() || epilogue.combine != Combine::None ||
      !(relu || activation.kind == ActivationKind::Identity) ||
      std::ranges::any_of(epilogue.multiplier, [](float factor) { return factor != 1; })) {
    return std::nullopt;
  }
  return DnnlConv::Tail{epilogue.bias.data(), relu};
}

class FloatConvKernel final : public Kernel {
 public:
  FloatConvKernel(const Setting& setting, const ConvLayer& layer)
      : routines_(setting.routines),
        layer_(layer),
        input_(setting.program[layer.input]),
        tail_(as_dnnl_tail(setting.program, layer.epilogue)),
        conv_(layer, tail_.value_or(DnnlConv::Tail{}), setting.cache),
        epilogue_(setting.program, layer.epilogue, setting.cache) {
    const auto room_for = [](int64_t floats) { return round_up(floats * sizeof(float), kBufferAlignment); };
    const ConvGeometry& g = layer.geometry;
    if (!is_dense_float(input_)) input_bytes_ = room_for(input_.rows() * input_.channels());
    if (!is_dense_float(setting.program[layer.epilogue.outputs[0].value]))
      sum_bytes_ = room_for(g.output_rows() * g.output_channels);
  }

  size_t workspace_bytes() const override { return input_bytes_ + sum_bytes_ + conv_.scratch_bytes(); }

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    const float* input = launch.address<float>(layer_.input);
    if (input_bytes_ > 0) input = make_dense(input, reinterpret_cast<float*>(launch.workspace));
    void* sums = sum_bytes_ > 0 ? launch.workspace + input_bytes_ : epilogue.outputs[0].data;
    conv_.run(input, static_cast<float*>(sums), launch.workspace + input_bytes_ + sum_bytes_);
    if (tail_) return;
    const int64_t channels = layer_.geometry.output_channels;
    finish_rows(routines_, epilogue, {.data = sums, .pitch = channels}, layer_.geometry.output_rows(),
                channels);
  }

 private:
  // oneDNN has only its reference loops for a slice of a wider tensor.
  const float* make_dense(const float* input, float* dense) const {
    constexpr int64_t kTaskRows = 64;
    const int64_t rows = input_.rows(), channels = input_.channels();
    parallel_for(ceil_div(rows, kTaskRows), [&](int64_t task) {
      for (int64_t row = task * kTaskRows; row < std::min(rows, (task + 1) * kTaskRows); ++row)
        std::copy_n(input + row * input_.pitch, channels, dense + row * channels);
    });
    return dense;
  }

  const Routines& routines_;
  const ConvLayer& layer_;
  const Value& input_;
  std::optional<DnnlConv::Tail> tail_;
  DnnlConv conv_;
  LoadedEpilogue epilogue_;
  size_t input_bytes_ = 0;
  size_t sum_bytes_ = 0;
};

}  // namespace

KernelPointer make_float_conv(const Setting& setting, const ConvLayer& layer) {
  return std::make_unique<FloatConvKernel>(setting, layer);
}

}  // namespace octavo::cpu
