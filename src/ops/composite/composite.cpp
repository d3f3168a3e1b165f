#include "ops/composite/composite.h"

#include "ops/evaluate.h"
#include "ops/infer.h"
#include "ops/kernel.h"
#include "ops/registry.h"

namespace octavo::ops {

// One line for each file that defines NAME_composites().
// clang-format off
#define OCTAVO_COMPOSITE_FAMILIES(FAMILY) \
  FAMILY(attention) \
  FAMILY(compress) \
  FAMILY(deform_conv) \
  FAMILY(fourier) \
  FAMILY(fused_norm) \
  FAMILY(fused_product) \
  FAMILY(integer) \
  FAMILY(legacy) \
  FAMILY(recurrent) \
  FAMILY(sequence)
// clang-format on

#define OCTAVO_DECLARE_COMPOSITES(name) std::vector<Composite> name##_composites();
OCTAVO_COMPOSITE_FAMILIES(OCTAVO_DECLARE_COMPOSITES)

std::span<const Composite> all_composites() {
  static const std::vector<Composite> composites = [] {
    std::vector<Composite> all;
#define OCTAVO_LIST_COMPOSITES(name) name##_composites,
    for (const auto family : {OCTAVO_COMPOSITE_FAMILIES(OCTAVO_LIST_COMPOSITES)})
      std::ranges::move(family(), std::back_inserter(all));
    std::ranges::sort(all, {}, &Composite::name);
    return all;
  }();
  return composites;
}

const Composite* find_composite(std::string_view name) {
  const auto composites = all_composites();
  const auto found = std::ranges::lower_bound(composites, name, {}, &Composite::name);
  return found != composites.end() && found->name == name ? &*found : nullptr;
}

const Composite* find_replaced(std::string_view name) {
  return find_operator(name) ? nullptr : find_composite(name);
}

void run_expanded(const Node& node, Inputs inputs, Outputs outputs) {
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.size() == 0; })) return;
  Graph graph;
  Node alone = node;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) graph.constants[alone.inputs[i] = fmt::format("input {}", i)] = inputs[i];
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    graph.outputs.push_back({alone.outputs[i] = fmt::format("output {}", i)});
  NameSource names(graph);
  const KnownInputs known(inputs);
  Expansion expansion(alone, known.types(), graph.opset, names);
  find_composite(node.op)->expand(expansion);
  Expansion::Parts parts = std::move(expansion).finish();
  graph.nodes = std::move(parts.nodes);
  graph.constants.insert(parts.constants.begin(), parts.constants.end());
  const NamedTensors results = evaluate(graph, {});
  for (size_t i = 0; i < outputs.size(); ++i) copy_elements(results.at(alone.outputs[i]), outputs[i]);
}

}  // namespace octavo::ops
