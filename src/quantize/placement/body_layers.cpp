#include "quantize/placement/body_layers.h"

#include "base/error.h"
#include "graph/order.h"
#include "ops/loop.h"
#include "passes/pipeline.h"
#include "tensor/convert.h"

namespace octavo::quantization {
namespace {

void shift(std::optional<size_t>& index, size_t by) {
  if (index) *index += by;
}

// The part's nodes start at position `nodes`.
void append(Placement& whole, Placement part, size_t nodes) {
  const size_t products = whole.products.size(), sites = whole.sites.size();
  for (Product& product : part.products) {
    product.node += nodes;
    if (product.bias) product.bias->node += nodes;
    product.site += sites;
    whole.products.push_back(std::move(product));
  }
  for (Site& site : part.sites) {
    for (Reader& reader : site.readers) {
      reader.edge.node += nodes;
      reader.product += products;
    }
    if (site.source) {
      site.source->product += products;
      shift(site.source->activation, nodes);
    }
    if (site.norm) site.norm->gain.node += nodes;
    if (site.norm && site.norm->offset) site.norm->offset->node += nodes;
    if (site.nested) site.nested->site += sites;
    shift(site.leader, sites);
    whole.sites.push_back(std::move(site));
  }
  for (ByteLayer& layer : part.byte_layers) {
    layer.node += nodes;
    layer.product += products;
    for (size_t& input : layer.inputs) input += sites;
    layer.result += sites;
    shift(layer.activation, nodes);
    whole.byte_layers.push_back(std::move(layer));
  }
  std::ranges::move(part.declined, std::back_inserter(whole.declined));
  whole.macs += part.macs;
}

// The types of what a node reads, which sizing the whole graph may have folded away.
ops::TypeMap types_read_by(const Node& owner, Graph graph, const NamedShapes& shapes) {
  graph.outputs.clear();
  owner.for_each_read([&](const std::string& tensor) { graph.outputs.push_back({tensor}); });
  remove_unused(graph);
  passes::specialise(graph, shapes);
  return compiler::StandIns(graph).types;
}

// The body as its first turn sees it. Sizes that it captures become constants, and what a loop carries never
// does.
Graph at_first_turn(const Body& body, const Node& owner, const ops::TypeMap& types) {
  Graph graph = body.graph;
  graph.inputs.clear();
  for (size_t i = 0; i < body.graph.inputs.size(); ++i) {
    const Port& port = body.graph.inputs[i];
    const bool is_declared = i < body.declared_inputs;
    if (is_declared && i < ops::kFirstCarried) {
      graph.inputs.push_back({port.name, port.type, ops::loop_control_shape(port)});
      continue;
    }
    const auto found = types.find(is_declared ? owner.inputs.at(i) : body.given_as[i]);
    if (found == types.end()) fail_input("the type of '{}' is not known", port.name);
    if (!is_declared && found->second.value) {
      graph.constants[port.name] = found->second.value;
    } else {
      graph.inputs.push_back({port.name, found->second.type, found->second.shape});
    }
  }
  return graph;
}

class BodyPlacer {
 public:
  BodyPlacer(Placement& placement, size_t first_node, int64_t batch, const Target& target,
             const HasRange& has_range)
      : placement_(placement),
        next_node_(first_node),
        batch_(batch),
        target_(target),
        has_range_(has_range) {}

  /// How a graph runs.
  struct Context {
    /// The graph, with inputs that take `shapes`; or null if it cannot be sized.
    const Graph* typed = nullptr;
    NamedShapes shapes;
    const SizedGraph* sized = nullptr;
    int64_t turns = 1;
    bool is_outside_plan = false;
    /// The results of the model's own node that it lies in.
    std::vector<std::string> results;
  };

  // In the order in which open_bodies lists them.
  void place_bodies_of(const Graph& outer, const Context& context) {
    for (const Node& owner : outer.nodes) {
      while (next_ < placement_.bodies.size() && placement_.bodies[next_].owner == owner.name)
        place(placement_.bodies[next_++], owner, context);
    }
  }

 private:
  void place(const Body& body, const Node& owner, const Context& outer) {
    Context context{.turns = outer.turns, .results = outer.results.empty() ? owner.outputs : outer.results};
    const bool runs_apart = std::ranges::count(outer.sized->planned.nodes, owner.name, &Node::name) > 0;
    context.is_outside_plan = outer.is_outside_plan || runs_apart;
    Graph typed;
    std::optional<SizedGraph> sized;
    try {
      if (outer.typed) {
        const ops::TypeMap types = types_read_by(owner, *outer.typed, outer.shapes);
        typed = at_first_turn(body, owner, types);
        sized.emplace(typed, NamedShapes());
        context.typed = &typed;
        if (!runs_apart && owner.op == "Loop" && owner.has_input(0) && types.at(owner.inputs[0]).value)
          context.turns *= to_integers(types.at(owner.inputs[0]).value).at(0);
      }
    } catch (const Error& error) {
      // A branch is often valid only for the shapes that lead to it. Its products are then declined.
      if (error.kind() != Error::Kind::BadInput) throw;
    }
    if (!sized) sized.emplace(Graph(), NamedShapes());
    context.sized = &*sized;

    Placement part = place_layers(body.graph, *sized, batch_, target_, has_range_);
    part.macs *= context.turns;
    for (FloatLayer& layer : part.declined) {
      layer.macs *= context.turns;
      if (!context.typed) layer.reason = "its body does not fit the shapes of the first sample";
    }
    for (Product& product : part.products) {
      product.macs *= context.turns;
      product.is_outside_plan = context.is_outside_plan;
      product.owner_results = context.results;
    }
    for (Site& site : part.sites) {
      site.is_in_body = true;
      site.is_judged = std::ranges::count(body.graph.outputs, site.tensor, &Port::name) > 0;
    }
    append(placement_, std::move(part), next_node_);
    next_node_ += body.graph.nodes.size();
    place_bodies_of(body.graph, context);
  }

  Placement& placement_;
  size_t next_ = 0, next_node_;
  int64_t batch_;
  const Target& target_;
  const HasRange& has_range_;
};

}  // namespace

void add_body_layers(Placement& placement, const Graph& model, const SizedGraph& sized,
                     const NamedShapes& shapes, int64_t batch, const Target& target,
                     const HasRange& has_range) {
  BodyPlacer(placement, model.nodes.size(), batch, target, has_range)
      .place_bodies_of(model, {&model, shapes, &sized});
}

}  // namespace octavo::quantization
