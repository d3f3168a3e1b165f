#include "ops/evaluate.h"

#include <unordered_map>

#include "ops/infer.h"
#include "ops/kernel.h"
#include "ops/registry.h"

namespace octavo::ops {

std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs) {
  if (inputs.size() != node.inputs.size() + node.captures.size())
    fail_internal("{} was given {} tensors", node.label(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] && node.has_input(i)) fail_internal("{} was not given input {}", node.label(), i);
  }
  const Types types = infer_node(node, KnownInputs(inputs).types());
  std::vector<Tensor> outputs(node.outputs.size());
  with_context(node.label(), [&] {
    for (size_t i = 0; i < types.size(); ++i) {
      if (is_static(types[i].shape)) outputs[i] = Tensor(types[i].type, types[i].shape);
    }
    operator_of(node).run(node, inputs, outputs);
  });
  return outputs;
}

NamedTensors evaluate(const Graph& graph, const NamedTensors& inputs) {
  return evaluate(graph, inputs, [](const Node& node, std::span<const Tensor> arguments) {
    return evaluate(node, arguments);
  });
}

NamedTensors evaluate(const Graph& graph, const NamedTensors& inputs, const NodeRunner& run_node) {
  for (const Port& port : graph.inputs) {
    const auto found = inputs.find(port.name);
    const std::string what = fmt::format("input '{}'", port.name);
    if (found == inputs.end()) fail_input("{} is missing", what);
    expect_type(type_of(found->second), what, port.type);
    if (port.shape) expect_shape(type_of(found->second), what, *port.shape);
  }
  std::unordered_map<std::string_view, const Node*> last_reader;
  for (const Node& node : graph.nodes)
    node.for_each_read([&](const std::string& name) { last_reader[name] = &node; });
  for (const Port& port : graph.outputs) last_reader[port.name] = nullptr;

  std::unordered_map<std::string_view, Tensor> live(inputs.begin(), inputs.end());
  for (const auto& [name, tensor] : graph.constants) live[name] = tensor;
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> arguments;
    arguments.reserve(node.inputs.size() + node.captures.size());
    for (const std::string& name : node.inputs) arguments.push_back(name.empty() ? Tensor() : live[name]);
    for (const std::string& name : node.captures) arguments.push_back(live[name]);
    std::vector<Tensor> results = run_node(node, arguments);
    for (size_t i = 0; i < results.size(); ++i) live[node.outputs[i]] = std::move(results[i]);
    node.for_each_read([&](const std::string& name) {
      if (last_reader[name] == &node) live.erase(name);
    });
  }
  NamedTensors outputs;
  for (const Port& port : graph.outputs) outputs[port.name] = live[port.name];
  return outputs;
}

}  // namespace octavo::ops
