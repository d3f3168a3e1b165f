#include "graph/print.h"

#include "base/error.h"
#include "base/text.h"
#include "tensor/shape.h"

namespace octavo {

std::string to_text(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    std::vector<std::string> inputs = node.inputs;
    for (std::string& input : inputs) {
      if (const Tensor* constant = graph.constant(input)) {
        input += fmt::format("<{} {}>", name_of(constant->type()), format_shape(constant->shape()));
      }
    }
    text += fmt::format("{} = {}({})\n", join(node.outputs, ", "), node.op, join(inputs, ", "));
  }
  return text;
}

}  // namespace octavo
