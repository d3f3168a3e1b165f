#include "ir/layer.h"

#include <array>

#include "base/hash.h"
#include "ops/weight_memo.h"

namespace octavo::ir {

bool ConvGeometry::is_matrix_product() const {
  const auto is_identity = [](const Window& window) {
    return window.kernel == 1 && window.stride == 1 && window.pad_begin == 0 && window.input == window.output;
  };
  return groups == 1 && is_identity(height) && is_identity(width);
}

int64_t ConvGeometry::macs() const {
  const int64_t rows = transposed ? batch * height.input * width.input : output_rows();
  return rows * output_channels * group_inputs() * taps();
}

ConvWeights view_weights(Tensor tensor, WeightOrder order, const ConvGeometry& geometry) {
  const int64_t inputs = geometry.group_inputs(), outputs = geometry.group_outputs(), taps = geometry.taps();
  const bool outputs_first = order == WeightOrder::OutputsFirst;
  const std::array<int64_t, 7> form{static_cast<int64_t>(tensor.type()),
                                    outputs_first,
                                    geometry.groups,
                                    inputs,
                                    outputs,
                                    geometry.height.kernel,
                                    geometry.width.kernel};
  const uint64_t seed = hash_bytes(std::as_bytes(std::span(form)));
  const uint64_t digest =
      *ops::remembered("digest", seed, {&tensor, 1}, [&] { return hash_bytes(tensor.bytes(), seed); });
  return {.tensor = std::move(tensor),
          .group_stride = inputs * outputs * taps,
          .output_stride = outputs_first ? inputs * taps : taps,
          .input_stride = outputs_first ? taps : outputs * taps,
          .digest = digest};
}

bool PoolLayer::is_global() const {
  const auto is_whole = [](const Window& axis) {
    return axis.kernel == axis.input && axis.output == 1 && axis.pad_begin == 0 && axis.dilation == 1;
  };
  return is_whole(height) && is_whole(width);
}

const Epilogue* Layer::epilogue() const {
  return std::visit(
      [](const auto& any) -> const Epilogue* {
        if constexpr (requires { any.epilogue; }) return &any.epilogue;
        return nullptr;
      },
      work);
}

std::vector<ValueId> Layer::reads() const {
  std::vector<ValueId> values = std::visit(
      [](const auto& any) -> std::vector<ValueId> {
        if constexpr (requires { any.inputs; }) {
          return any.inputs;
        } else {
          return {any.input};
        }
      },
      work);
  if (const Epilogue* tail = epilogue()) values.push_back(tail->operand);
  std::erase(values, kNoValue);
  return values;
}

std::vector<ValueId> Layer::writes() const {
  std::vector<ValueId> values;
  if (const auto* node = as<NodeLayer>()) values = node->outputs;
  if (const auto* region = as<RegionLayer>()) values = region->outputs;
  if (const Epilogue* tail = epilogue()) {
    for (const Epilogue::Output& output : tail->outputs) values.push_back(output.value);
  }
  std::erase(values, kNoValue);
  return values;
}

}  // namespace octavo::ir
