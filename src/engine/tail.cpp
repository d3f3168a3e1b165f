#include "engine/tail.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/copy_bytes.h"
#include "compiler/row_stretches.h"
#include "engine/context.h"
#include "ops/evaluate.h"

namespace octavo::engine {
namespace {

// Each number of rows takes a plan, so they are rounded up to one of four in each doubling.
Tensor with_round_rows(const Tensor& rows) {
  const auto step = static_cast<int64_t>(std::max<uint64_t>(std::bit_floor<uint64_t>(rows.dim(0)) / 4, 4));
  Shape shape = rows.shape();
  shape[0] = round_up(shape[0], step);
  if (shape == rows.shape()) return rows;
  Tensor padded(rows.type(), shape);
  copy_bytes(rows.bytes(), padded.bytes().data());
  return padded;
}

}  // namespace

Tail::Tail(Graph graph, std::shared_ptr<Device> device)
    : graph_(std::move(graph)), device_(std::move(device)) {
  for (Graph& stretch : compiler::outline_row_stretches(graph_)) {
    const std::string first_output = stretch.outputs[0].name;
    stretches_[first_output].graph = std::move(stretch);
  }
}

Tail::~Tail() = default;

NamedTensors Tail::run(const NamedTensors& inputs) {
  return ops::evaluate(graph_, inputs, [&](const Node& node, std::span<const Tensor> arguments) {
    const auto stretch = stretches_.find(node.outputs[0]);
    return stretch == stretches_.end() ? ops::evaluate(node, arguments)
                                       : run_stretch(stretch->second, arguments[0]);
  });
}

std::vector<Tensor> Tail::run_stretch(Stretch& stretch, const Tensor& rows) {
  Port& input = stretch.graph.inputs[0];
  input.type = rows.type();
  const bool has_rows = rows.rank() >= 2 && rows.size() > 0;
  if (has_rows && !stretch.context)
    stretch.context = std::make_unique<Context>(std::make_shared<Engine>(stretch.graph, device_));
  const NamedTensors results = has_rows ? stretch.context->run({{input.name, with_round_rows(rows)}})
                                        : ops::evaluate(stretch.graph, {{input.name, rows}});
  std::vector<Tensor> outputs;
  outputs.reserve(stretch.graph.outputs.size());
  for (const Port& port : stretch.graph.outputs)
    outputs.push_back(has_rows ? results.at(port.name).slice(0, rows.dim(0)) : results.at(port.name));
  return outputs;
}

}  // namespace octavo::engine
