#include "onnx/functions.h"

#include <octavo_onnx.pb.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"

namespace octavo::onnx {
namespace {

using NodeMessages = google::protobuf::RepeatedPtrField<proto::NodeProto>;

// Calls visit(name) for each tensor's name in these nodes and their subgraphs.
template <class Visit>
void visit_tensor_names(NodeMessages& nodes, const Visit& visit) {
  for (proto::NodeProto& node : nodes) {
    for (auto* names : {node.mutable_input(), node.mutable_output()}) std::ranges::for_each(*names, visit);
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      proto::GraphProto& graph = *attribute.mutable_g();
      for (auto* ports : {graph.mutable_input(), graph.mutable_output()}) {
        for (proto::ValueInfoProto& port : *ports) visit(*port.mutable_name());
      }
      for (proto::TensorProto& tensor : *graph.mutable_initializer()) visit(*tensor.mutable_name());
      visit_tensor_names(*graph.mutable_node(), visit);
    }
  }
}

// An attribute that refers to one which neither the call nor the function gives is left out.
void bind_attributes(NodeMessages& nodes, const proto::NodeProto& call,
                     const proto::FunctionProto& function) {
  for (proto::NodeProto& node : nodes) {
    for (proto::AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
      if (attribute.has_g()) bind_attributes(*attribute.mutable_g()->mutable_node(), call, function);
      const proto::AttributeProto* value = attribute.ref_attr_name().empty() ? &attribute : nullptr;
      for (const auto* given : {&call.attribute(), &function.attribute_proto()}) {
        const auto found = std::ranges::find(*given, attribute.ref_attr_name(), &proto::AttributeProto::name);
        if (!value && found != given->end()) value = &*found;
      }
      if (value) (*node.add_attribute() = *value).set_name(attribute.name());
    }
  }
}

class FunctionInliner {
 public:
  explicit FunctionInliner(proto::ModelProto& model) {
    for (const proto::FunctionProto& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    proto::GraphProto& graph = *model.mutable_graph();
    visit_tensor_names(*graph.mutable_node(), [&](const std::string& name) { taken_.insert(name); });
    for (const auto& input : graph.input()) taken_.insert(input.name());
    for (const auto& tensor : graph.initializer()) taken_.insert(tensor.name());
  }

  void expand(NodeMessages& nodes, int depth) {
    constexpr int kDeepestCall = 100;
    for (proto::NodeProto& node : std::exchange(nodes, {})) {
      const auto function = functions_.find({node.domain(), node.op_type(), node.overload()});
      if (function == functions_.end()) {
        for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
          if (attribute.has_g()) expand(*attribute.mutable_g()->mutable_node(), depth);
        }
        *nodes.Add() = std::move(node);
        continue;
      }
      if (depth == kDeepestCall)
        fail_input("function '{}' is nested over {} deep; does it call itself?", node.op_type(),
                   kDeepestCall);
      NodeMessages body = body_of(node, *function->second);
      expand(body, depth + 1);
      for (proto::NodeProto& inner : body) *nodes.Add() = std::move(inner);
    }
  }

 private:
  NodeMessages body_of(const proto::NodeProto& call, const proto::FunctionProto& function) {
    constexpr int64_t kMostNodes = 1 << 18;
    inlined_ += function.node_size() + 1;
    if (inlined_ > kMostNodes) fail_input("its functions come to over {} nodes", kMostNodes);
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      fail_input("node '{}' has {} inputs and {} outputs, but function '{}' has {} and {}", call.name(),
                 call.input_size(), call.output_size(), function.name(), function.input_size(),
                 function.output_size());
    }
    const std::string prefix = (call.name().empty() ? call.op_type() : call.name()) + "/";
    std::map<std::string, std::string> renames{{"", ""}};
    for (int i = 0; i < function.input_size(); ++i)
      renames[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    NodeMessages body = function.node(), copies;
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty() || renames.emplace(function.output(i), call.output(i)).second) continue;
      // It is an input too, or an earlier output.
      proto::NodeProto& copy = *copies.Add();
      copy.set_op_type("Identity");
      copy.add_input(renames[function.output(i)]);
      copy.add_output(call.output(i));
    }
    visit_tensor_names(body, [&](std::string& name) {
      const auto [entry, is_new] = renames.try_emplace(name, prefix + name);
      while (is_new && !taken_.insert(entry->second).second)
        entry->second += fmt::format("_{}", taken_.size());
      name = entry->second;
    });
    bind_attributes(body, call, function);
    body.MergeFrom(copies);
    for (proto::NodeProto& node : body)
      node.set_name(prefix + (node.name().empty() ? node.op_type() : node.name()));
    return body;
  }

  // By domain, name and overload.
  std::map<std::array<std::string, 3>, const proto::FunctionProto*> functions_;
  std::set<std::string> taken_;
  int64_t inlined_ = 0;
};

}  // namespace

void inline_functions(proto::ModelProto& model) {
  if (model.functions_size() == 0) return;
  FunctionInliner(model).expand(*model.mutable_graph()->mutable_node(), 0);
  // A model whose own nodes are all calls need not name ONNX's opset.
  for (const proto::FunctionProto& function : model.functions())
    model.mutable_opset_import()->MergeFrom(function.opset_import());
}

}  // namespace octavo::onnx
