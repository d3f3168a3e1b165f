#include "quantize/placement/judged.h"

#include <algorithm>

#include "graph/names.h"
#include "tensor/dtype.h"

namespace octavo::quantization {
namespace {

// The least rounding can swap two ranks of a TopK, and so two rows of all that is gathered by them.
NameSet in_order_of_ranks(const Graph& planned) {
  NameSet ranked;
  for (const Node& node : planned.nodes) {
    bool reads_ranked = false;
    node.for_each_read([&](const std::string& input) { reads_ranked |= ranked.contains(input); });
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty() && (reads_ranked || (node.op == "TopK" && i == 1)))
        ranked.insert(node.outputs[i]);
    }
  }
  return ranked;
}

}  // namespace

void add_judged(const Graph& planned, const ops::TypeMap& types, const compiler::TensorNames& of_model,
                std::span<const Port> results, std::vector<std::string>& judged) {
  const GraphIndex index(planned);
  const NameSet ranked = in_order_of_ranks(planned);
  std::vector<std::string> pending = port_names(planned.outputs);
  std::ranges::reverse(pending);
  for (NameSet seen; !pending.empty();) {
    const std::string tensor = std::move(pending.back());
    pending.pop_back();
    const Node* producer = index.producer(tensor);
    if (!producer || !seen.insert(tensor).second) continue;
    // One that the model lacks is from a body that was put in its node's place at these shapes.
    if (!of_model.contains(tensor) ||
        (ranked.contains(tensor) && std::ranges::count(results, tensor, &Port::name) == 0)) {
      producer->for_each_read([&](const std::string& input) { pending.push_back(input); });
    } else if (is_float(types.at(tensor).type)) {
      if (std::ranges::count(judged, tensor) == 0) judged.push_back(tensor);
    } else if (producer->has_input(0)) {
      // An index, such as ArgMax gives, is judged by the scores that it was chosen from.
      pending.push_back(producer->inputs[0]);
    }
  }
}

}  // namespace octavo::quantization
