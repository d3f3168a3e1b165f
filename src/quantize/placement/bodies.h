#pragma once

#include "graph/graph.h"

namespace octavo::quantization {

/// Whether the node is a product, or has one in a body.
bool holds_product(const Node& node);

/// A body of an If or a Loop, as a model of its own.
struct Body {
  /// The name of its node, and the attribute that holds it there.
  std::string owner, attribute;
  /// Its inputs are those that it declares, and then the tensors that it captures. It holds the constants
  /// that it captures. It shares no other name with the model or with another body.
  Graph graph;
  size_t declared_inputs = 0;
  /// For each input, the name that its node gives it by.
  std::vector<std::string> given_as;
};

/// The bodies that hold products, each after the one that it lies in.
std::vector<Body> open_bodies(const Graph& model);

/// One graph with the nodes and ports of the model and then of each body, unconnected. The quantizer edits
/// that like any other, and no map can be folded across a body's edge.
Graph side_by_side(Graph model, std::span<const Body> bodies);

/// Puts the bodies of such a graph, edited or not, back into their nodes. All constants stay in the main
/// graph, from where large ones can be stored as external data.
Graph close_bodies(Graph joined, std::span<const Body> bodies);

}  // namespace octavo::quantization
