#include "compare/extract_layer.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "compare/replay.h"
#include "data/npy.h"
#include "graph/order.h"
#include "onnx/export.h"

namespace octavo::comparison {
namespace {

// The tensors in `known` that the layer's nodes write, or else the nearest that follow from them.
std::vector<std::string> results_of(const Graph& graph, const LayerComparison& layer,
                                    const NamedTensors& known) {
  std::set<std::string> inside;
  std::vector<std::string> results;
  for (const Node& node : graph.nodes) {
    bool belongs = std::ranges::count(layer.nodes, node.name) > 0 ||
                   (layer.nodes.empty() && std::ranges::count(node.outputs, layer.tensor) > 0);
    node.for_each_read([&](const std::string& tensor) { belongs |= inside.contains(tensor); });
    for (const std::string& output : belongs ? std::span(node.outputs) : std::span<const std::string>()) {
      if (known.contains(output)) {
        results.push_back(output);
      } else {
        inside.insert(output);
      }
    }
  }
  return results;
}

}  // namespace

std::vector<std::string> extract_layer(engine::Context& context, const LayerComparison& layer,
                                       const NamedTensors& inputs, const std::string& folder) {
  const Observation seen = observe(context, inputs);
  NamedTensors known = seen.outputs;
  for (const auto& [id, stored] : seen.stored) known.emplace(seen.plan->program[id].name, stored);
  known.erase("");

  Graph graph = context.engine().graph();
  compiler::TensorNames kept;
  for (const auto& [name, tensor] : known) kept.insert(name);
  compiler::specialise_keeping(graph, shapes_of(inputs), kept);
  const std::vector<std::string> results = results_of(graph, layer, known);
  if (results.empty())
    fail_input("--extract: the worst layer, '{}', stands for no node of the model", layer.name);

  // Every other tensor that was seen becomes an input, and cutting drops those that the layer does not read.
  const auto is_boundary = [&](const std::string& name) {
    return known.contains(name) && std::ranges::count(results, name) == 0;
  };
  std::erase_if(graph.nodes,
                [&](const Node& node) { return std::ranges::all_of(node.outputs, is_boundary); });
  const GraphIndex index(graph);
  graph.inputs.clear();
  for (const auto& [name, tensor] : known) {
    if (is_boundary(name) && !index.producer(name))
      graph.inputs.push_back({name, tensor.type(), tensor.shape()});
  }
  graph.outputs.clear();
  for (const std::string& name : results)
    graph.outputs.push_back({name, known[name].type(), known[name].shape()});
  remove_unused(graph);
  const GraphIndex remaining(graph);
  std::erase_if(graph.inputs, [&](const Port& input) { return remaining.consumers(input.name).empty(); });
  graph.info = {.graph_name = "layer", .description = "The layer " + layer.name};

  make_folder(folder);
  const std::filesystem::path base(folder);
  std::vector<std::string> files{base / "layer.onnx", base / "inputs.npz", base / "outputs.npz"};
  const auto tensors_at = [&](const std::vector<Port>& ports) {
    NamedTensors tensors;
    for (const Port& port : ports) tensors[port.name] = known.at(port.name);
    return tensors;
  };
  write_file(files[0], onnx::serialize_model(graph));
  data::write_npz(files[1], tensors_at(graph.inputs));
  data::write_npz(files[2], tensors_at(graph.outputs));
  return files;
}

}  // namespace octavo::comparison
