#include "compiler/stand_ins.h"

#include "base/error.h"
#include "ops/registry.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

// As many detections as COCO scores in a picture.
constexpr int64_t kTypicalCount = 100;

// A node that keeps the rank cuts or resizes its input, whose size is then as good a guess as any.
void fill_in(Shape& shape, const Shape& input) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kDynamic) shape[axis] = input.size() == shape.size() ? input[axis] : kTypicalCount;
  }
}

}  // namespace

StandIns::StandIns(const Graph& graph) {
  ops::add_source_types(graph, types);
  for (const Node& node : graph.nodes) {
    try {
      ops::add_result_types(node, types);
    } catch (const Error& error) {
      if (sources.empty() || error.kind() != Error::Kind::BadInput) throw;
    }
    for (const std::string& output : node.outputs) {
      if (!types.contains(output) || is_static(types.at(output).shape)) continue;
      fill_in(types.at(output).shape, node.has_input(0) ? types.at(node.inputs[0]).shape : Shape{});
      if (sources.empty() || sources.back() != &node) sources.push_back(&node);
    }
  }
}

bool is_sized_by_parameters(const Node& source) {
  const ops::Role role = ops::operator_of(source).role;
  return role == ops::Role::Movement || role == ops::Role::View;
}

}  // namespace octavo::compiler
