#include "compare/decisions.h"

#include <algorithm>

#include "graph/names.h"
#include "graph/order.h"

namespace octavo::comparison {

Graph taking_decisions(Graph model, std::span<const Port> decisions) {
  if (decisions.empty()) return model;
  NameSource names(model);
  for (Node& node : model.nodes) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (std::ranges::count(decisions, node.outputs[i], &Port::name) == 0) continue;
      if (node.op != "TopK") {
        node.outputs[i] = names.fresh(node.outputs[i]);
        continue;
      }
      // Its values must stand in the order of the indices that it is given.
      node = {node.name,
              "GatherElements",
              {node.inputs[0], node.outputs[1]},
              {node.has_output(0) ? node.outputs[0] : names.fresh(node.name)},
              {{"axis", node.integer("axis", -1)}}};
    }
  }
  model.inputs.insert(model.inputs.end(), decisions.begin(), decisions.end());
  remove_unused(model);
  return model;
}

}  // namespace octavo::comparison
