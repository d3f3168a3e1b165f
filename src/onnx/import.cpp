#include "onnx/import.h"

#include <octavo_onnx.pb.h>

#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "graph/module_paths.h"
#include "graph/verify.h"
#include "onnx/functions.h"
#include "onnx/import_graph.h"
#include "onnx/outline.h"
#include "onnx/read_graph.h"
#include "onnx/upgrade.h"
#include "ops/composite/composite.h"
#include "ops/registry.h"

namespace octavo::onnx {
namespace {

// Operators broadcast as NumPy does from opset 7, and Q/DQ works per axis from 13.
constexpr int64_t kOldestOpset = 7;
constexpr int64_t kBaseOpset = 13;

proto::ModelProto parse_message(Bytes bytes) {
  if (bytes.empty()) fail_input("the file is empty");
  if (bytes.size() > INT32_MAX)
    fail_input("an ONNX file cannot exceed 2 GiB; store its weights as external data");
  if (as_text(bytes).starts_with("version https://git-lfs"))
    fail_input("this is a Git LFS pointer, not the model; run 'git lfs pull'");
  proto::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph())
    fail_input("this is not an ONNX model, or it is truncated or damaged");
  return model;
}

int64_t checked_opset(int64_t opset) {
  if (opset < kOldestOpset)
    fail_input("opset {} is too old; export the model at {} or later", opset, kOldestOpset);
  return opset;
}

int64_t opset_of(const proto::ModelProto& model) {
  for (const auto& entry : model.opset_import()) {
    if (is_onnx_domain(entry.domain())) return checked_opset(entry.version());
  }
  fail_input("the model names no ONNX opset; it may be truncated");
}

void outline_nodes(const proto::GraphProto& graph, FileOutline& outline) {
  for (const proto::NodeProto& node : graph.node()) {
    const std::string op = operator_name(node);
    if (op != "Constant" && !ops::find_operator(op)) {
      (ops::find_replaced(op) ? outline.replaced : outline.unsupported)[op].push_back(
          node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name());
    }
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) outline_nodes(attribute.g(), outline);
    }
  }
}

void check_supported(const proto::GraphProto& graph) {
  FileOutline outline;
  outline_nodes(graph, outline);
  std::vector<std::string> entries;
  for (auto& [op, nodes] : outline.unsupported) {
    for (std::string& node : nodes) node = fmt::format("'{}'", node);
    entries.push_back(fmt::format("{} (at {})", op, join_some(nodes, 2)));
  }
  if (!entries.empty()) fail_input("these operators are not supported: {}", join(entries, "; "));
}

// Exporters and graph editors leave stale declarations behind, so what the nodes compute decides.
void reconcile_output(Port& port, const ops::TensorType& inferred) {
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; };
  port.type = inferred.type;
  if (port.shape && std::ranges::equal(*port.shape, inferred.shape, agree)) return;
  port.shape = inferred.shape;
  port.dimension_names.clear();
}

void add_reads(const proto::NodeProto& node, std::vector<std::string>& tensors) {
  tensors.insert(tensors.end(), node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    for (const proto::NodeProto& inner : attribute.g().node()) add_reads(inner, tensors);
    for (const auto& output : attribute.g().output()) tensors.push_back(output.name());
  }
}

// Takes away the nodes that these tensors do not need, and the outputs that go with them. False if there are
// none, or if the graph lacks one of the tensors.
bool cut_message(proto::GraphProto& graph, std::span<const std::string> tensors) {
  std::unordered_map<std::string, int> producers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& output : graph.node(i).output()) producers.emplace(output, i);
  }
  producers.erase("");
  if (!std::ranges::all_of(tensors, [&](const std::string& name) { return producers.contains(name); }))
    return false;
  std::vector<bool> needed(graph.node_size());
  for (std::vector<std::string> pending(tensors.begin(), tensors.end()); !pending.empty();) {
    const auto producer = producers.find(pending.back());
    pending.pop_back();
    if (producer == producers.end() || needed[producer->second]) continue;
    needed[producer->second] = true;
    add_reads(graph.node(producer->second), pending);
  }
  int kept = 0;
  for (int i = 0; i < graph.node_size(); ++i) {
    if (needed[i]) graph.mutable_node()->SwapElements(kept++, i);
  }
  graph.mutable_node()->DeleteSubrange(kept, graph.node_size() - kept);

  const auto declared = std::exchange(*graph.mutable_output(), {});
  for (const std::string& name : tensors) {
    const auto port = std::ranges::find(declared, name, &proto::ValueInfoProto::name);
    if (port == declared.end()) {
      graph.add_output()->set_name(name);
    } else {
      *graph.add_output() = *port;
    }
  }
  return kept < std::ssize(needed);
}

// With its functions inlined.
proto::ModelProto read_message(const std::string& path) {
  const MappedFile file(path);
  return with_context(path, [&] {
    proto::ModelProto model = parse_message(file.bytes());
    inline_functions(model);
    return model;
  });
}

void verify_and_upgrade(Graph& graph, int64_t opset) {
  verify(graph);
  const ops::TypeMap types = upgrade_graph(graph, opset);
  for (Port& output : graph.outputs) {
    if (types.contains(output.name)) reconcile_output(output, types.at(output.name));
  }
}

// torch.export names a node after its operator alone, and lists its scopes beside it, as Python would print
// them: ['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'conv2d']. The last is the operator's own.
ModulePaths read_module_paths(const proto::GraphProto& graph) {
  ModulePaths paths;
  for (const proto::NodeProto& node : graph.node()) {
    for (const auto& entry : node.metadata_props()) {
      if (entry.key() != "pkg.torch.onnx.name_scopes" || node.name().empty()) continue;
      const std::vector<std::string> pieces = split(entry.value(), '\'');
      std::string path = pieces.size() >= 5 ? pieces.end()[-4] : "";
      // A convolution into which the exporter has folded a norm has the norm's scopes, but its own weights.
      if (node.op_type().starts_with("Conv") && node.input_size() > 1 && node.input(1).ends_with(".weight"))
        path = node.input(1).substr(0, node.input(1).rfind('.'));
      if (!path.empty()) paths.emplace(node.name(), std::move(path));
    }
  }
  return paths;
}

Graph import_message(proto::ModelProto model, const ExternalData& external) {
  const int64_t opset = opset_of(model);
  check_supported(model.graph());
  Graph graph = read_graph(*model.mutable_graph(), external, std::max(opset, kBaseOpset));
  graph.info.description = model.doc_string();
  graph.info.domain = model.domain();
  graph.info.model_version = model.model_version();
  for (const auto& entry : model.metadata_props()) graph.info.metadata[entry.key()] = entry.value();
  store_module_paths(graph, read_module_paths(model.graph()));
  verify_and_upgrade(graph, opset);
  return graph;
}

}  // namespace

Graph import_graph(Graph graph, int64_t opset) {
  graph.opset = std::max(checked_opset(opset), kBaseOpset);
  name_nodes(graph);
  verify_and_upgrade(graph, opset);
  return graph;
}

Graph load_model(const std::string& path, std::span<const std::string> needed) {
  const auto import_file = [&](proto::ModelProto model) {
    return with_context(path, [&] { return import_message(std::move(model), files_beside(path)); });
  };
  try {
    // Stored statistics and provenance hold the hash of the whole model, so that is read wherever it can be.
    return import_file(read_message(path));
  } catch (const Error& error) {
    if (needed.empty() || error.kind() != Error::Kind::BadInput) throw;
    proto::ModelProto part = read_message(path);
    if (!cut_message(*part.mutable_graph(), needed)) throw;
    return import_file(std::move(part));
  }
}

FileOutline outline_file(const std::string& path) {
  const proto::ModelProto model = read_message(path);
  FileOutline outline{with_context(path, [&] { return opset_of(model); })};
  outline_nodes(model.graph(), outline);
  return outline;
}

Graph parse_model(Bytes bytes, const ExternalData& external) {
  proto::ModelProto model = parse_message(bytes);
  inline_functions(model);
  return import_message(std::move(model), external);
}

}  // namespace octavo::onnx
