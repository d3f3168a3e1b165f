#include "quantize/body_replay.h"

#include "base/scoped.h"
#include "graph/index.h"
#include "ops/body.h"
#include "ops/evaluate.h"

namespace octavo::quantization {
namespace {

bool owns_body(const Node& node, const Placement& placement) {
  return std::ranges::count(placement.bodies, node.name, &Body::owner) > 0;
}

void expose(Graph& graph, const std::string& tensor) {
  if (!graph.constant(tensor) && std::ranges::count(graph.inputs, tensor, &Port::name) == 0 &&
      std::ranges::count(graph.outputs, tensor, &Port::name) == 0)
    graph.outputs.push_back({tensor});
}

}  // namespace

Graph BodyReplay::exposing_reads(Graph graph, const Placement& placement) {
  for (const Node& node : graph.nodes) {
    if (owns_body(node, placement)) node.for_each_read([&](const std::string& read) { expose(graph, read); });
  }
  return graph;
}

const BodyReplay::Exposed& BodyReplay::exposed(const Body& body) {
  const auto [entry, is_new] = exposed_.try_emplace(&body);
  if (!is_new) return entry->second;
  auto& [graph, sites] = entry->second;
  graph = exposing_reads(body.graph, placement_);
  const GraphIndex index(body.graph);
  for (const Site& site : placement_.sites) {
    if (!index.producer(site.tensor) && index.consumers(site.tensor).empty()) continue;
    sites.push_back(&site);
    expose(graph, site.tensor);
  }
  return entry->second;
}

NamedTensors BodyReplay::run(const Body& body, const Graph& original, const NamedTensors& given,
                             const Visitor& visit) {
  const auto& [graph, sites] = exposed(body);
  NamedTensors known;
  for (size_t i = 0; i < graph.inputs.size(); ++i) known[graph.inputs[i].name] = given.at(body.given_as[i]);
  known.merge(parts_.run(graph, known));
  for (const Site* site : sites) visit(*site, known.at(site->tensor));
  replay(graph, known, visit);
  NamedTensors results;
  for (size_t i = 0; i < original.outputs.size(); ++i)
    results[original.outputs[i].name] = known.at(graph.outputs[i].name);
  return results;
}

void BodyReplay::replay(const Graph& graph, const NamedTensors& known, const Visitor& visit) {
  for (const Node& node : graph.nodes) {
    if (!owns_body(node, placement_)) continue;
    std::vector<Tensor> arguments;
    for (const auto* names : {&node.inputs, &node.captures}) {
      for (const std::string& name : *names)
        arguments.push_back(name.empty()           ? Tensor()
                            : graph.constant(name) ? *graph.constant(name)
                                                   : known.at(name));
    }
    const Scoped tap(ops::BodyTap{[&](const Graph& taken, const NamedTensors& given) {
      // The bodies inside this one are replayed in their own turn.
      const Scoped untapped(ops::BodyTap{});
      const auto body = std::ranges::find_if(placement_.bodies, [&](const Body& one) {
        return one.owner == node.name && (node.op == "Loop" || &node.subgraph(one.attribute) == &taken);
      });
      return body == placement_.bodies.end() ? ops::evaluate(taken, given) : run(*body, taken, given, visit);
    }});
    ops::evaluate(node, arguments);
  }
}

}  // namespace octavo::quantization
