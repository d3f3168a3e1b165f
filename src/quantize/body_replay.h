#pragma once

#include <functional>

#include "engine/parts.h"
#include "quantize/placement/placement.h"

namespace octavo::quantization {

/// Shows the values of the sites inside bodies. No step of a plan observes those, so each If and Loop is run
/// once more on what it read, with bodies that return their sites too.
class BodyReplay {
 public:
  using Visitor = std::function<void(const Site& site, const Tensor& values)>;

  /// `engine` lends its device, and keeps the engines of the bodies.
  BodyReplay(const Placement& placement, engine::Engine& engine) : placement_(placement), parts_(engine) {}

  /// The graph, with what its If and Loop nodes read among its outputs.
  static Graph exposing_reads(Graph graph, const Placement& placement);

  /// `known` are the inputs and outputs of one run of such a graph.
  void replay(const Graph& graph, const NamedTensors& known, const Visitor& visit);

 private:
  NamedTensors run(const Body& body, const Graph& original, const NamedTensors& given, const Visitor& visit);

  struct Exposed {
    Graph graph;
    std::vector<const Site*> sites;
  };
  const Exposed& exposed(const Body& body);

  const Placement& placement_;
  engine::PartContexts parts_;
  std::map<const Body*, Exposed> exposed_;
};

}  // namespace octavo::quantization
