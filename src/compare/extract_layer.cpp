#include "compare/extract_layer.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "compare/replay.h"
#include "compiler/rewrite_for_shapes.h"
#include "data/arrays/npy.h"
#include "graph/names.h"
#include "graph/order.h"
#include "onnx/export.h"
#include "passes/portable/raise_opset.h"
#include "tensor/convert.h"

namespace octavo::comparison {
namespace {

compiler::TensorNames written_by(const runtime::Plan& plan, int64_t step) {
  compiler::TensorNames names;
  for (const ir::ValueId id : plan.steps.at(step).writes) {
    const std::string& name = plan.program[id].name;
    names.insert(name.empty() ? plan.program[plan.program.owner(id)].name : name);
  }
  return names;
}

// The tensors that were seen at the edges of the layer or outside it, in the types that the graph gives them.
NamedTensors seen_around(const LayerComparison& layer, const Observation& seen, const ops::TypeMap& types) {
  const runtime::Plan& plan = *seen.plan;
  NamedTensors known;
  const auto add = [&](ir::ValueId id) {
    const std::string& name = plan.program[id].name;
    if (types.contains(name)) known.emplace(name, cast(seen.stored.at(id), types.at(name).type));
  };
  std::ranges::for_each(plan.program.inputs, add);
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step) {
    if (step == layer.steps.back() || std::ranges::count(layer.steps, step) == 0)
      std::ranges::for_each(plan.steps[step].writes, add);
  }
  known.insert(seen.outputs.begin(), seen.outputs.end());
  return known;
}

// Those of the `written` tensors that are in `known`, or else the nearest that follow from them.
std::vector<std::string> results_of(const Graph& graph, const compiler::TensorNames& written,
                                    const NamedTensors& known) {
  std::set<std::string> inside;
  std::vector<std::string> results;
  for (const Node& node : graph.nodes) {
    bool follows = false;
    node.for_each_read([&](const std::string& tensor) { follows |= inside.contains(tensor); });
    for (const std::string& output : node.outputs) {
      if (output.empty() || (!follows && !written.contains(output))) continue;
      if (known.contains(output)) {
        results.push_back(output);
      } else {
        inside.insert(output);
      }
    }
  }
  return results;
}

// A data set counts samples on the first axis. Inputs that disagree on it get one more, of 1, in front.
void give_inputs_one_count(Graph& graph, NamedTensors& known) {
  const auto has_count = [&](const Port& port) {
    return !port.shape->empty() && port.shape->front() == graph.inputs[0].shape->front();
  };
  if (std::ranges::all_of(graph.inputs, has_count)) return;
  NameSource names(graph);
  for (Port& port : graph.inputs) {
    const std::string sample = names.fresh(port.name + "/sample"), shape = names.fresh(port.name + "/shape");
    graph.constants[shape] = make_tensor({std::ssize(*port.shape)}, *port.shape);
    graph.nodes.insert(graph.nodes.begin(),
                       Node{names.fresh(port.name + "/Reshape"), "Reshape", {sample, shape}, {port.name}});
    port.shape->insert(port.shape->begin(), 1);
    known[sample] = known.at(port.name).reshaped(*port.shape);
    port.name = sample;
  }
}

// The compiler makes one node of a spelled-out GELU, whatever the file's opset.
void raise_opset_for_gelu(Graph& graph) {
  constexpr int64_t kGeluOpset = 20;
  if (graph.opset >= kGeluOpset || std::ranges::count(graph.nodes, "Gelu", &Node::op) == 0) return;
  passes::raise_opset(graph, kGeluOpset);
}

}  // namespace

std::vector<std::string> extract_layer(engine::Context& context, const LayerComparison& layer,
                                       const NamedTensors& inputs, const std::string& folder) {
  const Observation seen = observe(context, inputs);
  // The kernels' edges are tensors of the graph as it is fused, and the file may have none like them.
  const engine::Engine& engine = context.engine();
  Graph graph = compiler::rewrite_for_shapes(engine.graph(), shapes_of(inputs), engine.options().kept,
                                             compiler::padding_budget_of(engine.device()->backend()));
  NamedTensors known = seen_around(layer, seen, ops::infer_types(graph));
  const std::vector<std::string> results =
      results_of(graph, written_by(*seen.plan, layer.steps.back()), known);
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
  give_inputs_one_count(graph, known);
  raise_opset_for_gelu(graph);
  graph.info = {.graph_name = "layer",
                .description = fmt::format("The layer {}, which stands for the nodes {}", layer.name,
                                           join(layer.nodes, ", "))};

  make_folder(folder);
  const std::filesystem::path base(folder);
  std::vector<std::string> files{base / "layer.onnx", base / "inputs.npz", base / "outputs.npz"};
  const auto tensors_at = [&](const std::vector<Port>& ports) {
    NamedTensors tensors;
    for (const Port& port : ports) tensors[port.name] = known.at(port.name);
    return tensors;
  };
  onnx::save_model(files[0], graph);
  data::write_npz(files[1], tensors_at(graph.inputs));
  data::write_npz(files[2], tensors_at(graph.outputs));
  return files;
}

}  // namespace octavo::comparison
