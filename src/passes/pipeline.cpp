#include "passes/pipeline.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "passes/portable/rewrites.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

void fix_input_shape(Port& port, const NamedShapes& shapes) {
  const auto found = shapes.find(port.name);
  if (found == shapes.end()) {
    if (!port.shape || !is_static(*port.shape))
      fail_input("input '{}' is dynamic, and needs a shape", port.name);
    return;
  }
  const Shape& shape = found->second;
  const auto fits = [](int64_t declared, int64_t given) { return declared == kDynamic || declared == given; };
  if (!is_static(shape))
    fail_input("the shape {} of input '{}' is not static", format_shape(shape), port.name);
  if (port.shape && !std::ranges::equal(*port.shape, shape, fits))
    fail_input("input '{}' is {}, and cannot take {}", port.name, format_shape(*port.shape),
               format_shape(shape));
  port.shape = shape;
  port.dimension_names.clear();
}

constexpr double kMostGiB = 128;

double gib_of(const ops::TensorType& tensor) {
  double gib = static_cast<double>(size_of(tensor.type)) / (1 << 30);
  for (const int64_t extent : tensor.shape) gib *= static_cast<double>(extent);
  return gib;
}

void check_sizes(const Graph& graph, const ops::TypeMap& types) {
  const auto check = [&](const std::string& tensor, const Node* producer) {
    const auto found = types.find(tensor);
    if (found == types.end() || !is_too_large(found->second)) return;
    fail_input("{} '{}' would be {}, which takes {:.0f} GiB, and a tensor may take {}",
               producer ? producer->label() + ": its result" : "input", tensor,
               format_shape(found->second.shape), gib_of(found->second), kMostGiB);
  };
  for (const Port& input : graph.inputs) check(input.name, nullptr);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) check(output, &node);
  }
}

}  // namespace

bool is_too_large(const ops::TensorType& tensor) {
  return is_static(tensor.shape) && gib_of(tensor) > kMostGiB;
}

NearMisses simplify(Graph& graph) {
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"drop identity", drop_identity},
      {"fold constant", fold_constant},
      {"inline branch", inline_branch},
      {"unroll loop", unroll_loop},
      {"Einsum as MatMul", einsum_as_matmul},
      {"move through DequantizeLinear", move_through_dequantize},
      {"merge duplicate", merge_duplicate},
      {"fold affine", fold_affine},
      {"fold pad", fold_pad},
  });
  return apply_rewrites(graph, kRewrites);
}

void specialise(Graph& graph, const NamedShapes& inputs) {
  for (const auto& [name, shape] : inputs) {
    if (std::ranges::count(graph.inputs, name, &Port::name) == 0)
      fail_input("the model has no input '{}'", name);
  }
  for (Port& input : graph.inputs) fix_input_shape(input, inputs);
  static constexpr auto kRewrites = std::to_array<Rewrite>({
      {"drop identity", drop_identity},
      {"fold constant", fold_constant},
      {"inline branch", inline_branch},
      {"unroll loop", unroll_loop},
      {"enclose constants", enclose_constants},
  });
  apply_rewrites(graph, kRewrites);
  const ops::TypeMap types = ops::infer_types(graph);
  check_sizes(graph, types);
  for (Port& output : graph.outputs) {
    const auto found = types.find(output.name);
    if (found != types.end()) output = {output.name, found->second.type, found->second.shape};
  }
}

}  // namespace octavo::passes
