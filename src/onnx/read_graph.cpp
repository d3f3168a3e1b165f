#include "onnx/read_graph.h"

#include <octavo_onnx.pb.h>

#include <unordered_set>

#include "base/error.h"
#include "graph/names.h"
#include "graph/order.h"
#include "graph/subgraphs.h"
#include "ops/element_type.h"
#include "tensor/convert.h"

namespace octavo::onnx {
namespace {

Port read_port(const proto::ValueInfoProto& message) {
  Port port{message.name()};
  if (message.type().value_case() == proto::TypeProto::VALUE_NOT_SET) return port;
  if (!message.type().has_tensor_type())
    fail_input("'{}' is not a tensor; sequences, maps and optionals are not supported", port.name);
  const auto& tensor = message.type().tensor_type();
  if (tensor.elem_type() != proto::TensorProto::UNDEFINED)
    port.type =
        with_context(fmt::format("'{}'", port.name), [&] { return ops::type_from_onnx(tensor.elem_type()); });
  if (!tensor.has_shape()) return port;
  port.shape.emplace();
  for (const auto& dimension : tensor.shape().dim()) {
    port.shape->push_back(dimension.has_dim_value() && dimension.dim_value() >= 0 ? dimension.dim_value()
                                                                                  : kDynamic);
    port.dimension_names.push_back(dimension.dim_param());
  }
  if (std::ranges::all_of(port.dimension_names, &std::string::empty)) port.dimension_names.clear();
  return port;
}

Attribute read_attribute(proto::AttributeProto& message, const ExternalData& external, int64_t opset) {
  using Kind = proto::AttributeProto;
  switch (message.type()) {
    case Kind::INT:
      return int64_t{message.i()};
    case Kind::FLOAT:
      return message.f();
    case Kind::STRING:
      return message.s();
    case Kind::INTS:
      return std::vector<int64_t>(message.ints().begin(), message.ints().end());
    case Kind::FLOATS:
      return std::vector<float>(message.floats().begin(), message.floats().end());
    case Kind::STRINGS:
      return std::vector<std::string>(message.strings().begin(), message.strings().end());
    case Kind::TENSOR:
      return read_tensor(*message.mutable_t(), external);
    case Kind::GRAPH:
      return std::make_shared<const Graph>(read_graph(*message.mutable_g(), external, opset));
    default:
      fail_input("attribute '{}' is of a kind that is not supported", message.name());
  }
}

Node read_node(proto::NodeProto& message, const ExternalData& external, int64_t opset) {
  Node node{message.name(),
            operator_name(message),
            {message.input().begin(), message.input().end()},
            {message.output().begin(), message.output().end()}};
  for (auto* names : {&node.inputs, &node.outputs}) {
    while (!names->empty() && names->back().empty()) names->pop_back();
  }
  with_context(node.label(), [&] {
    for (proto::AttributeProto& attribute : *message.mutable_attribute()) {
      if (!node.attributes.emplace(attribute.name(), read_attribute(attribute, external, opset)).second)
        fail_input("attribute '{}' is given twice", attribute.name());
    }
  });
  update_captures(node);
  return node;
}

Tensor value_of_constant(const Node& node) {
  if (node.attributes.size() != 1 || node.outputs.size() != 1)
    fail_input("it needs one attribute and one output");
  if (node.has("value_int")) return make_scalar(node.integer("value_int"));
  if (node.has("value_ints")) return make_vector(node.integers("value_ints"));
  if (node.has("value_float")) return make_scalar(node.real("value_float", 0));
  if (node.has("value_floats")) return make_vector(node.reals("value_floats"));
  if (!node.has("value")) fail_input("attribute '{}' is not supported", node.attributes.begin()->first);
  return node.tensor("value");
}

void add_constant(Graph& graph, const std::string& name, Tensor value) {
  if (!graph.constants.emplace(name, std::move(value)).second)
    fail_input("tensor '{}' is defined twice", name);
}

}  // namespace

void name_nodes(Graph& graph) {
  std::optional<NameSource> names;
  std::unordered_set<std::string_view> seen;
  for (Node& node : graph.nodes) {
    if (!node.name.empty() && seen.insert(node.name).second) continue;
    if (!names) names.emplace(graph);
    node.name = names->fresh(node.name.empty() ? fmt::format("{}_{}", node.op, &node - graph.nodes.data())
                                               : node.name);
  }
}

bool is_onnx_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string operator_name(const proto::NodeProto& node) {
  return is_onnx_domain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

Graph read_graph(proto::GraphProto& message, const ExternalData& external, int64_t opset) {
  if (message.sparse_initializer_size() > 0) fail_input("sparse initializers are not supported");
  constexpr int kMostGraphNodes = 1 << 20;
  if (message.node_size() > kMostGraphNodes)
    fail_input("a graph may have {} nodes, and this has {}", kMostGraphNodes, message.node_size());
  Graph graph;
  graph.opset = opset;
  graph.info.graph_name = message.name();
  for (proto::TensorProto& tensor : *message.mutable_initializer()) {
    add_constant(graph, tensor.name(), with_context(fmt::format("tensor '{}'", tensor.name()), [&] {
                   return read_tensor(tensor, external);
                 }));
  }
  for (const auto& input : message.input()) {
    if (graph.constant(input.name())) continue;
    graph.inputs.push_back(read_port(input));
    if (input.type().tensor_type().elem_type() == proto::TensorProto::UNDEFINED)
      fail_input("input '{}' has no element type", input.name());
  }
  for (const auto& output : message.output()) graph.outputs.push_back(read_port(output));
  graph.nodes.reserve(message.node_size());
  for (proto::NodeProto& stored : *message.mutable_node()) {
    Node node = read_node(stored, external, opset);
    if (node.op == "Constant") {
      Tensor value = with_context(node.label(), [&] { return value_of_constant(node); });
      add_constant(graph, node.outputs[0], std::move(value));
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  name_nodes(graph);
  sort_nodes(graph);
  return graph;
}

}  // namespace octavo::onnx
