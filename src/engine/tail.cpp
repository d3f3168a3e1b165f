#include "engine/tail.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/copy_bytes.h"
#include "base/scoped.h"
#include "base/stopwatch.h"
#include "compiler/row_stretches.h"
#include "compiler/sized_stretches.h"
#include "compiler/split_tail.h"
#include "graph/index.h"
#include "ops/body.h"
#include "ops/bounded/operators.h"
#include "ops/evaluate.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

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

// Those of a node's tensors, and of all in the stretch that it may stand for.
ops::TypeMap types_in_call(const Node& node, const Graph* stretch, std::span<const Tensor> arguments,
                           std::span<const Tensor> results) {
  ops::TypeMap types;
  const auto add = [&](std::span<const std::string> names, std::span<const Tensor> tensors) {
    for (size_t i = 0; i < std::min(names.size(), tensors.size()); ++i) {
      if (tensors[i]) types[names[i]] = ops::type_of(tensors[i]);
    }
  };
  if (stretch) ops::add_source_types(*stretch, types);
  add(node.inputs, arguments);
  add(node.captures, arguments.subspan(node.inputs.size()));
  if (!stretch) add(node.outputs, results);
  for (const Node& inner : stretch ? stretch->nodes : std::span<const Node>())
    ops::add_result_types(inner, types);
  return types;
}

}  // namespace

Tail::Tail(Graph graph, PartContexts& parts) : graph_(std::move(graph)), parts_(parts) {
  const auto add = [&](std::vector<Graph> stretches, bool keeps_rows_apart) {
    for (Graph& stretch : stretches) {
      const std::string first_output = stretch.outputs[0].name;
      stretches_[first_output] = {std::move(stretch), keeps_rows_apart};
    }
  };
  add(compiler::outline_sized_stretches(graph_), false);
  add(compiler::outline_row_stretches(graph_), true);

  // Less takes no longer to fetch than a second wait for the device.
  constexpr size_t kLeastSavedBytes = size_t{64} << 10;
  const GraphIndex index(graph_);
  for (Port& input : graph_.inputs) {
    const Node* trim = index.sole_consumer(input.name);
    if (!trim || trim->op != ops::kTrim || trim->inputs[0] != input.name ||
        element_count(*input.shape) * size_of(input.type) < kLeastSavedBytes)
      continue;
    shapes_of_padded_[input.name] = trim->inputs[1];
    input.shape.reset();
  }
}

const std::string* Tail::shape_of_padded(const std::string& input) const {
  const auto found = shapes_of_padded_.find(input);
  return found == shapes_of_padded_.end() ? nullptr : &found->second;
}

NamedTensors Tail::run(const NamedTensors& inputs, const Timer& timer) {
  const Scoped<ops::BodyRunner> bodies(std::bind_front(&PartContexts::run, &parts_));
  return ops::evaluate(graph_, inputs, [&](const Node& node, std::span<const Tensor> arguments) {
    const auto stretch = stretches_.find(node.outputs[0]);
    const bool is_stretch = stretch != stretches_.end();
    const Stopwatch clock;
    auto results = is_stretch ? run_stretch(stretch->second, arguments) : ops::evaluate(node, arguments);
    if (!timer || node.op == ops::kTrim) return results;
    const double milliseconds = clock.milliseconds();
    const Graph* inner = is_stretch ? &stretch->second.graph : nullptr;
    timer(inner ? std::span<const Node>(inner->nodes) : std::span(&node, 1),
          types_in_call(node, inner, arguments, results), milliseconds);
    return results;
  });
}

std::vector<Tensor> Tail::run_stretch(Stretch& stretch, std::span<const Tensor> arguments) {
  const Tensor& rows = arguments[0];
  const bool is_padded = stretch.keeps_rows_apart && rows.rank() >= 2 && rows.size() > 0;
  NamedTensors inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    Port& port = stretch.graph.inputs[i];
    port.type = arguments[i].type();
    inputs[port.name] = is_padded ? with_round_rows(rows) : arguments[i];
  }
  const NamedTensors results = is_padded || !stretch.keeps_rows_apart ? parts_.run(stretch.graph, inputs)
                                                                      : ops::evaluate(stretch.graph, inputs);
  std::vector<Tensor> outputs;
  outputs.reserve(stretch.graph.outputs.size());
  for (const Port& port : stretch.graph.outputs)
    outputs.push_back(is_padded ? results.at(port.name).slice(0, rows.dim(0)) : results.at(port.name));
  return outputs;
}

std::optional<std::map<std::string, std::string>> buffer_names(const runtime::Plan& plan) {
  std::map<std::string, std::string> names;
  for (const ir::ValueId id : plan.program.outputs) names[plan.program[id].name] = plan.program[id].name;
  if (!plan.tail) return names;
  if (!compiler::only_trims(*plan.tail)) return std::nullopt;
  for (const Node& trim : plan.tail->nodes) {
    names.at(trim.inputs[0]) = trim.outputs[0];
    names.at(trim.inputs[1]) = trim.outputs[0] + ".shape";
  }
  NameSet distinct;
  for (const auto& [own, name] : names) {
    if (!distinct.insert(name).second) return std::nullopt;
  }
  return names;
}

}  // namespace octavo::engine
