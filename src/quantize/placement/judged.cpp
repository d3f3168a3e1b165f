#include "quantize/placement/judged.h"

#include <algorithm>

#include "compiler/split_tail.h"
#include "graph/names.h"
#include "ops/registry.h"
#include "tensor/dtype.h"

namespace octavo::quantization {

void add_judged(const Graph& planned, const ops::TypeMap& types, const compiler::TensorNames& of_model,
                std::vector<std::string>& judged) {
  const GraphIndex index(planned);
  std::vector<std::string> pending = port_names(planned.outputs);
  std::ranges::reverse(pending);
  for (NameSet seen; !pending.empty();) {
    const std::string tensor = std::move(pending.back());
    pending.pop_back();
    const Node* producer = index.producer(tensor);
    if (!producer || !seen.insert(tensor).second) continue;
    if (!of_model.contains(tensor)) {
      // It is from a body that was put in its node's place at these shapes.
      producer->for_each_read([&](const std::string& input) { pending.push_back(input); });
    } else if (is_float(types.at(tensor).type)) {
      if (std::ranges::count(judged, tensor) == 0) judged.push_back(tensor);
    } else if (producer->has_input(0)) {
      // An index, such as ArgMax gives, is judged by the scores that it was chosen from.
      pending.push_back(producer->inputs[0]);
    }
  }
}

bool sizes_follow_products(const Graph& planned, const compiler::StandIns& stand_ins) {
  NameSet rounded;
  for (const Node& node : planned.nodes) {
    if (!compiler::has_static_outputs(node, stand_ins.types)) return true;
    const auto is_rounded = [&](const std::string& tensor) { return rounded.contains(tensor); };
    const bool reads_rounded =
        std::ranges::any_of(node.inputs, is_rounded) || std::ranges::any_of(node.captures, is_rounded);
    if (reads_rounded && std::ranges::count(stand_ins.sources, &node) > 0 &&
        (!compiler::is_sized_by_parameters(node) ||
         std::ranges::any_of(std::span(node.inputs).subspan(1), is_rounded)))
      return true;
    if (node.op == "Shape" || node.op == "Size") continue;
    if (!reads_rounded && ops::operator_of(node).role != ops::Role::Product) continue;
    for (const std::string& output : node.outputs) {
      if (!output.empty()) rounded.insert(output);
    }
  }
  return false;
}

}  // namespace octavo::quantization
