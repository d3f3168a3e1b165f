#include "quantize/magnitudes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "base/vector_clones.h"
#include "compiler/layout/half_safety.h"
#include "engine/context.h"
#include "ops/product.h"

namespace octavo::quantization {
namespace {

// What lies between a product of two activations and a Softmax, and that Softmax's result. To look at it
// would take attention apart, and memory that grows with the square of the tokens.
NameSet attention_scores(const Graph& model) {
  NameSet products, scores;
  for (const Node& node : model.nodes) {
    const bool follows =
        ops::is_product(node)
            ? node.has_input(1) && !model.constant(node.inputs[1])
            : std::ranges::any_of(node.inputs, [&](const auto& in) { return products.contains(in); });
    if (follows && node.has_output(0)) products.insert(node.outputs[0]);
  }
  for (const Node& node : model.nodes | std::views::reverse) {
    if (!node.has_output(0) || ops::is_product(node)) continue;
    if (node.op == "Softmax" && products.contains(node.outputs[0])) scores.insert(node.outputs[0]);
    if (!scores.contains(node.outputs[0])) continue;
    for (const std::string& input : node.inputs) {
      if (products.contains(input)) scores.insert(input);
    }
  }
  return scores;
}

compiler::TensorNames tensors_to_measure(const Graph& model) {
  const NameSet scores = attention_scores(model);
  compiler::TensorNames names;
  for (const Port& input : model.inputs) names.insert(input.name);
  for (const Node& node : model.nodes) {
    for (const std::string& output : node.outputs) {
      if (!compiler::keeps_range(node) && !scores.contains(output)) names.insert(output);
    }
  }
  return names;
}

// Without their sign, floats are ordered as their bits are, and every NaN lies above infinity.
OCTAVO_VECTOR_CLONES float magnitude_of(const ir::Value& value, const std::byte* bytes) {
  int32_t largest = 0;
  for (int64_t row = 0, rows = value.rows(); row < rows; ++row) {
    for (const float element :
         std::span(reinterpret_cast<const float*>(bytes) + row * value.pitch, value.channels()))
      largest = std::max(largest, std::bit_cast<int32_t>(element) & INT32_MAX);
  }
  return std::bit_cast<float>(std::min(largest, std::bit_cast<int32_t>(INFINITY)));
}

}  // namespace

Magnitudes measure_magnitudes(const std::shared_ptr<const data::Dataset>& samples, const Graph& model,
                              const std::shared_ptr<engine::Device>& device) {
  // Only the order of magnitude matters, and a large tensor shows that in few samples.
  constexpr int64_t kMostSamples = 32, kLeastSamples = 4;
  constexpr size_t kMostBytes = size_t{4} << 30;
  engine::Context context(std::make_shared<engine::Engine>(
      model, device, engine::EngineOptions{.kept = tensors_to_measure(model)}));
  data::BatchReader reader(samples, tasks::batch_sizes(context.engine(), *samples, 1));
  Magnitudes magnitudes;
  size_t bytes = 0;
  for (int64_t count = 0; count < (bytes < kMostBytes ? kMostSamples : kLeastSamples);) {
    const auto batch = reader.next();
    if (!batch) break;
    context.run(batch->inputs, [&](runtime::Executor& executor, const runtime::Step& step) {
      for (const ir::ValueId id : step.observed) {
        const ir::Value& value = executor.plan().program[id];
        if (value.type != DType::Float32 || value.byte_size() == 0) continue;
        float& magnitude = magnitudes[value.name];
        magnitude = std::max(magnitude, magnitude_of(value, executor.view(id)));
        bytes += value.byte_size();
      }
    });
    count += batch->count;
  }
  return magnitudes;
}

}  // namespace octavo::quantization
