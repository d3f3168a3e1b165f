#include "quantize/placement/bodies.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "graph/index.h"
#include "graph/names.h"
#include "graph/order.h"
#include "graph/subgraphs.h"
#include "ops/infer.h"
#include "ops/product.h"
#include "passes/pipeline.h"
#include "passes/portable/rename.h"

namespace octavo::quantization {
namespace {

// Exporters leave a Transpose or an Identity in front of a body's weights, which must be folded away. A
// branch may be invalid at the model's shapes, and is then taken as it is.
void simplify_if_valid(Graph& body) try {
  Graph simple = body;
  passes::simplify(simple);
  body = std::move(simple);
} catch (const Error& error) {
  if (error.kind() != Error::Kind::BadInput) throw;
}

class BodyOpener {
 public:
  explicit BodyOpener(const Graph& model) : names_(model) {
    for (const Port& input : model.inputs) tensors_.insert(input.name);
    for (const auto& [name, tensor] : model.constants) tensors_.insert(name);
    for (const Node& node : model.nodes) {
      nodes_.insert(node.name);
      tensors_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  void open_all(const Graph& outer) {
    std::optional<ops::TypeMap> types;
    for (const Node& owner : outer.nodes) {
      for_each_subgraph(owner, [&](const std::string& attribute, const Graph& subgraph) {
        if (!any_node_in(subgraph, ops::is_product)) return;
        if (!types) types = types_of(outer);
        bodies.push_back(open(outer, *types, owner, attribute));
        open_all(Graph(bodies.back().graph));
      });
    }
  }

  std::vector<Body> bodies;

 private:
  static ops::TypeMap types_of(const Graph& graph) try {
    return ops::infer_types(graph);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput) throw;
    return {};
  }

  Body open(const Graph& outer, const ops::TypeMap& types, const Node& owner, const std::string& attribute) {
    Body body{owner.name, attribute, owner.subgraph(attribute)};
    Graph& graph = body.graph;
    graph.opset = outer.opset;
    body.declared_inputs = graph.inputs.size();
    // The sizes of what a loop carries may change from turn to turn.
    for (Port& input : graph.inputs) {
      if (input.shape) std::ranges::fill(*input.shape, kDynamic);
    }
    Node alone{.attributes = {{attribute, owner.attributes.at(attribute)}}};
    update_captures(alone);
    for (const std::string& name : alone.captures) {
      if (const Tensor* constant = outer.constant(name)) {
        graph.constants.emplace(name, *constant);
      } else if (const auto type = types.find(name); type != types.end()) {
        graph.inputs.push_back({name, type->second.type, type->second.shape});
      } else {
        graph.inputs.push_back({name});
      }
    }
    body.given_as = port_names(graph.inputs);
    simplify_if_valid(graph);
    rename_apart(graph, alone.captures);
    compute_outputs(graph, body.declared_inputs);
    for (Node& node : graph.nodes) {
      node.origins.push_back(owner.name);
      node.origins.insert(node.origins.end(), owner.origins.begin(), owner.origins.end());
    }
    return body;
  }

  // A name stays if it can. Its own constants will move to the main graph, where every body sees them.
  void rename_apart(Graph& graph, const std::vector<std::string>& captures) {
    passes::Renames renames;
    const auto claim = [&](const std::string& tensor) {
      if (!tensor.empty() && !tensors_.insert(tensor).second) renames[tensor] = fresh_tensor(tensor);
    };
    for (const Port& input : graph.inputs) claim(input.name);
    for (Node& node : graph.nodes) {
      std::ranges::for_each(node.outputs, claim);
      while (!nodes_.insert(node.name).second) node.name = names_.fresh(node.name);
    }
    for (const auto& [name, tensor] : graph.constants) {
      if (std::ranges::count(captures, name) == 0) renames[name] = fresh_tensor(name);
    }
    passes::rename_tensors(graph, renames);
  }

  // ONNX Runtime refuses a body that returns a tensor of an outer graph as it is.
  void compute_outputs(Graph& graph, size_t declared_inputs) {
    const auto captured = std::span(graph.inputs).subspan(declared_inputs);
    for (Port& output : graph.outputs) {
      if (!graph.constant(output.name) && std::ranges::count(captured, output.name, &Port::name) == 0)
        continue;
      const std::string copy = fresh_tensor(output.name);
      graph.nodes.push_back({copy, "Identity", {std::exchange(output.name, copy)}, {copy}});
    }
  }

  // Simplifying makes names that the source has not heard of.
  std::string fresh_tensor(const std::string& wanted) {
    std::string name = names_.fresh(wanted);
    while (!tensors_.insert(name).second) name = names_.fresh(wanted);
    return name;
  }

  NameSource names_;
  std::set<std::string> tensors_, nodes_;
};

}  // namespace

bool holds_product(const Node& node) { return ops::is_product(node) || any_node_in(node, ops::is_product); }

std::vector<Body> open_bodies(const Graph& model) {
  BodyOpener opener(model);
  opener.open_all(model);
  return std::move(opener.bodies);
}

Graph side_by_side(Graph model, std::span<const Body> bodies) {
  for (const Body& body : bodies) {
    std::ranges::copy(body.graph.inputs, std::back_inserter(model.inputs));
    std::ranges::copy(body.graph.outputs, std::back_inserter(model.outputs));
    std::ranges::copy(body.graph.nodes, std::back_inserter(model.nodes));
    model.constants.insert(body.graph.constants.begin(), body.graph.constants.end());
  }
  return model;
}

Graph close_bodies(Graph joined, std::span<const Body> bodies) {
  for (const Body& body : std::views::reverse(bodies)) {
    joined.inputs.resize(joined.inputs.size() - body.graph.inputs.size());
    joined.outputs.resize(joined.outputs.size() - body.graph.outputs.size());
    const auto owner = std::ranges::find(joined.nodes, body.owner, &Node::name);
    Graph closed = owner->subgraph(body.attribute);
    closed.nodes = joined.nodes;
    closed.constants.clear();
    closed.outputs = body.graph.outputs;
    remove_unused(closed);
    passes::Renames captured;
    for (size_t i = 0; i < body.graph.inputs.size(); ++i) {
      if (i < body.declared_inputs) {
        closed.inputs[i].name = body.graph.inputs[i].name;
      } else {
        captured[body.graph.inputs[i].name] = body.given_as[i];
      }
    }
    passes::rename_tensors(closed, captured);
    owner->attributes[body.attribute] = std::make_shared<const Graph>(std::move(closed));
    update_captures(*owner);
  }
  if (!bodies.empty()) remove_unused(joined);
  return joined;
}

}  // namespace octavo::quantization
