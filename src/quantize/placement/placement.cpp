#include "quantize/placement/placement.h"

#include <algorithm>

#include "compiler/split_tail.h"
#include "graph/names.h"
#include "quantize/placement/body_layers.h"
#include "quantize/placement/decisions.h"
#include "quantize/placement/judged.h"
#include "quantize/placement/later_stages.h"

namespace octavo::quantization {

int64_t Product::taps_at(int64_t output, int64_t input) const {
  const ir::ConvGeometry& geometry = form.geometry;
  if (form.order == ir::WeightOrder::OutputsFirst)
    return (output * geometry.group_inputs() + input) * geometry.taps();
  return ((first_input(output) + input) * geometry.group_outputs() + output % geometry.group_outputs()) *
         geometry.taps();
}

std::vector<size_t> Placement::sites_around(size_t product) const {
  std::vector<size_t> around{products[product].site};
  for (const ByteLayer& layer : byte_layers) {
    const std::optional<size_t>& leader = sites[layer.result].leader;
    if (layer.kind == ByteLayer::Kind::Convolution && layer.product == product && leader)
      around.push_back(*leader);
  }
  return around;
}

std::vector<size_t> Placement::writers_following(size_t site) const {
  std::vector<size_t> writers;
  for (const ByteLayer& layer : byte_layers) {
    if (layer.kind == ByteLayer::Kind::Convolution && sites[layer.result].leader == site)
      writers.push_back(layer.product);
  }
  return writers;
}

Placement place(const Graph& graph, const NamedShapes& shapes, int64_t batch, const Target& target,
                const HasRange& has_range) {
  const SizedGraph sized(graph, shapes);
  const ops::TypeMap& types = sized.stand_ins.types;
  Placement placement = place_layers(graph, sized, batch, target, has_range);
  placement.bodies = open_bodies(graph);
  add_body_layers(placement, graph, sized, shapes, batch, target, has_range);
  for (const auto& [name, shape] : shapes) placement.input_values += element_count(shape) / batch;

  Graph head = sized.planned;
  const std::optional<Graph> tail = compiler::split_tail(head, ops::infer_types(head));
  add_judged(head, types, sized.all, graph.outputs, placement.judged);
  placement.judged_in_head = placement.judged.empty() ? port_names(graph.outputs) : placement.judged;
  if (tail) {
    const GraphIndex index(*tail);
    for (Site& site : placement.sites)
      site.is_in_tail = !site.is_in_body && index.producer(site.tensor) != nullptr;
    const auto is_late = [&](const std::string& tensor) { return index.producer(tensor) != nullptr; };
    bool has_later_stage = false;
    for (Product& product : placement.products) {
      const bool is_in_body = !product.owner_results.empty();
      if (!is_in_body) product.is_outside_plan = placement.sites[product.site].is_in_tail;
      has_later_stage |=
          is_in_body ? std::ranges::any_of(product.owner_results, is_late) : is_late(product.output);
    }
    if (has_later_stage) {
      placement.decisions = find_decisions(graph, types);
      placement.spared = judge_later_stages(graph, types, placement.decisions, placement.judged);
    }
  }
  if (placement.judged.empty()) placement.judged = placement.judged_in_head;
  for (Site& site : placement.sites) {
    site.is_judged |= std::ranges::count(placement.judged, site.tensor) > 0 ||
                      std::ranges::count(graph.outputs, site.tensor, &Port::name) > 0;
  }
  return placement;
}

}  // namespace octavo::quantization
