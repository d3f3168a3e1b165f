#pragma once

#include "compiler/stand_ins.h"
#include "quantize/placement/placement.h"

namespace octavo::quantization {

/// A graph at one set of shapes. Every tensor is kept, so that what is decided at these holds at any.
struct SizedGraph {
  SizedGraph(Graph graph, const NamedShapes& shapes);
  SizedGraph(const SizedGraph&) = delete;
  SizedGraph& operator=(const SizedGraph&) = delete;

  /// The results of the graph's nodes before it was sized.
  compiler::TensorNames all;
  Graph planned;
  compiler::StandIns stand_ins;
};

/// The products, sites, byte layers and tables of one graph, short of what lies in its bodies.
Placement place_layers(const Graph& graph, const SizedGraph& sized, int64_t batch, const Target& target,
                       const HasRange& has_range);

}  // namespace octavo::quantization
