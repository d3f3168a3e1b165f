#include <algorithm>
#include <utility>

#include "backends/cuda/conv_problem.h"
#include "backends/cuda/training/kernels.h"
#include "backends/cuda/training/library_calls.h"
#include "tensor/shape.h"

namespace octavo::cuda {
namespace {

using ir::NodeLayer;

Axis axis_of_result(ops::Window window, bool gradient) {
  if (gradient) std::swap(window.input, window.output);
  return axis_of(window);
}

class PoolingLauncher final : public runtime::Kernel {
 public:
  PoolingLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/)
      : layer_(*cursor.layer<NodeLayer>()) {
    const bool gradient = layer_.node.op == ops::Pooling::kGradientOp;
    const auto [height, width] = ops::Pooling::of(layer_.node);
    const ir::Value& result = cursor.program[layer_.outputs[0]];
    args_ = {.height = axis_of_result(height, gradient),
             .width = axis_of_result(width, gradient),
             .channels = Divisor(result.channels()),
             .items = static_cast<int>(element_count(result.shape)),
             .gradient = gradient};
  }

  void run(const runtime::Launch& launch) const override {
    PoolingArgs args = args_;
    args.input = launch.address<float>(layer_.inputs[0]);
    args.output = launch.address<float>(layer_.outputs[0]);
    args.taps = launch.address<float>(args.gradient ? layer_.inputs[1] : layer_.outputs[1]);
    Stream::of(launch).launch(pooling_kernel(), grid_for_items(args.items), args);
  }

 private:
  const NodeLayer& layer_;
  PoolingArgs args_{};
};

class ConvolutionLauncher final : public runtime::Kernel {
 public:
  ConvolutionLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/)
      : layer_(*cursor.layer<NodeLayer>()) {
    const auto form = ops::Convolution::of(layer_.node);
    const bool gradient = form.result == ops::Convolution::Input;
    const int64_t channels = gradient ? form.channels : form.filters,
                  sources = gradient ? form.filters : form.channels;
    args_ = {.height = axis_of_result(form.height, gradient),
             .width = axis_of_result(form.width, gradient),
             .channels = Divisor(channels),
             .group_channels = Divisor(channels / form.groups),
             .source_channels = static_cast<int>(sources),
             .group_sources = static_cast<int>(sources / form.groups),
             .items = static_cast<int>(element_count(form.shape_of(form.result))),
             .gradient = gradient};
  }

  void run(const runtime::Launch& launch) const override {
    ConvolutionArgs args = args_;
    args.source = launch.address<float>(layer_.inputs[0]);
    args.weights = launch.address<float>(layer_.inputs[1]);
    args.result = launch.address<float>(layer_.outputs[0]);
    Stream::of(launch).launch(convolution_kernel(), grid_for_items(args.items), args);
  }

 private:
  const NodeLayer& layer_;
  ConvolutionArgs args_{};
};

}  // namespace

void offer_training(const LayerCursor& cursor, Tactics& tactics) {
  const ir::Layer& layer = cursor.program.layers[cursor.position];
  const auto is_too_large = [&](ir::ValueId id) {
    return element_count(cursor.program[id].shape) > (1 << 30);
  };
  if (std::ranges::any_of(layer.reads(), is_too_large) || std::ranges::any_of(layer.writes(), is_too_large))
    return;
  const std::string& op = cursor.layer<NodeLayer>()->node.op;
  if (op == ops::Pooling::kOp || op == ops::Pooling::kGradientOp)
    tactics.push_back(make_tactic<PoolingLauncher>("pool", 1, cursor));
  if (op == ops::Convolution::kOp || op == ops::BatchProduct::kOp) offer_library_call(cursor, tactics);
  // So that a model stays on the GPU without the libraries. Only training needs the weights' gradient.
  if (op == ops::Convolution::kOp &&
      ops::Convolution::of(cursor.layer<NodeLayer>()->node).result != ops::Convolution::Weights)
    tactics.push_back(make_tactic<ConvolutionLauncher>("float loops", 1, cursor));
}

}  // namespace octavo::cuda
