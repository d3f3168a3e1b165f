#include "onnx/export.h"

#include <octavo_onnx.pb.h>

#include <filesystem>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/file.h"
#include "octavo/version.h"
#include "onnx/import.h"
#include "ops/element_type.h"
#include "ops/infer.h"

namespace octavo::onnx {
namespace {

int64_t ir_version_for(int64_t opset) {
  // The opset that came with each IR version from 8 on.
  constexpr std::array kFirstOpsets{15, 19, 21, 23, 24, 25, 28};
  return 7 + (std::ranges::upper_bound(kFirstOpsets, opset) - kFirstOpsets.begin());
}

void write_graph(const Graph& graph, proto::GraphProto& message, const ExternalStore& store = {});

void write_tensor(const Tensor& tensor, proto::TensorProto& message, const ExternalStore& store = {}) {
  // Shapes and scales stay, since other tools read those without loading the weights.
  constexpr size_t kLeastExternalBytes = 1024;
  message.set_data_type(static_cast<int32_t>(ops::onnx_code_of(tensor.type())));
  message.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  const ExternalPlace place =
      store && tensor.byte_size() >= kLeastExternalBytes ? store(tensor) : ExternalPlace();
  if (place.location.empty()) return message.set_raw_data(std::string(as_text(tensor.bytes())));
  message.set_data_location(proto::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair("location", place.location),
                                   {"offset", std::to_string(place.offset)},
                                   {"length", std::to_string(tensor.byte_size())}}) {
    auto& entry = *message.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void write_port(const Port& port, proto::ValueInfoProto& message) {
  message.set_name(port.name);
  auto& tensor = *message.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int32_t>(ops::onnx_code_of(port.type)));
  if (!port.shape) return;
  auto& shape = *tensor.mutable_shape();
  for (size_t axis = 0; axis < port.shape->size(); ++axis) {
    auto& dimension = *shape.add_dim();
    if ((*port.shape)[axis] != kDynamic) {
      dimension.set_dim_value((*port.shape)[axis]);
    } else if (axis < port.dimension_names.size() && !port.dimension_names[axis].empty()) {
      dimension.set_dim_param(port.dimension_names[axis]);
    }
  }
}

struct AttributeWriter {
  using Kind = proto::AttributeProto;
  proto::AttributeProto& message;

  auto operator()(int64_t value) const {
    message.set_i(value);
    return Kind::INT;
  }
  auto operator()(float value) const {
    message.set_f(value);
    return Kind::FLOAT;
  }
  auto operator()(const std::string& value) const {
    message.set_s(value);
    return Kind::STRING;
  }
  auto operator()(const std::vector<int64_t>& values) const {
    message.mutable_ints()->Add(values.begin(), values.end());
    return Kind::INTS;
  }
  auto operator()(const std::vector<float>& values) const {
    message.mutable_floats()->Add(values.begin(), values.end());
    return Kind::FLOATS;
  }
  auto operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) message.add_strings(value);
    return Kind::STRINGS;
  }
  auto operator()(const Tensor& value) const {
    write_tensor(value, *message.mutable_t());
    return Kind::TENSOR;
  }
  auto operator()(const std::shared_ptr<const Graph>& value) const {
    write_graph(*value, *message.mutable_g());
    return Kind::GRAPH;
  }
};

void write_node(const Node& node, proto::NodeProto& message) {
  message.set_name(node.name);
  message.set_op_type(node.op);
  for (const std::string& input : node.inputs) message.add_input(input);
  for (const std::string& output : node.outputs) message.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    proto::AttributeProto& attribute = *message.add_attribute();
    attribute.set_name(name);
    attribute.set_type(std::visit(AttributeWriter{attribute}, value));
  }
}

void write_graph(const Graph& graph, proto::GraphProto& message, const ExternalStore& store) {
  message.set_name(graph.info.graph_name.empty() ? "main" : graph.info.graph_name);
  for (const Port& input : graph.inputs) write_port(input, *message.add_input());
  for (const Port& output : graph.outputs) write_port(output, *message.add_output());
  for (const Node& node : graph.nodes) write_node(node, *message.add_node());
  for (const auto& [name, tensor] : graph.constants) {
    proto::TensorProto& initializer = *message.add_initializer();
    initializer.set_name(name);
    write_tensor(tensor, initializer, store);
  }
}

// ONNX requires a rank of each output of the main graph.
void declare_missing_shapes(const Graph& graph, proto::GraphProto& message) {
  if (std::ranges::all_of(graph.outputs, [](const Port& port) { return port.shape.has_value(); })) return;
  const ops::TypeMap types = ops::infer_types(graph);
  for (int i = 0; i < message.output_size(); ++i) {
    const auto found = types.find(graph.outputs[i].name);
    if (!graph.outputs[i].shape && found != types.end())
      write_port({found->first, found->second.type, found->second.shape}, *message.mutable_output(i));
  }
}

}  // namespace

std::string serialize_model(const Graph& graph, const ExternalStore& store, size_t most_inline) {
  proto::ModelProto model;
  model.set_ir_version(ir_version_for(graph.opset));
  model.set_producer_name("octavo");
  model.set_producer_version(std::string(version()));
  model.add_opset_import()->set_version(graph.opset);
  if (!graph.info.description.empty()) model.set_doc_string(graph.info.description);
  if (!graph.info.domain.empty()) model.set_domain(graph.info.domain);
  if (graph.info.model_version != 0) model.set_model_version(graph.info.model_version);
  for (const auto& [key, value] : graph.info.metadata) {
    auto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  size_t constant_bytes = 0;
  for (const auto& [name, tensor] : graph.constants) constant_bytes += tensor.byte_size();
  write_graph(graph, *model.mutable_graph(), constant_bytes > most_inline ? store : ExternalStore());
  declare_missing_shapes(graph, *model.mutable_graph());
  if (model.ByteSizeLong() > INT32_MAX)
    fail_input("the model takes {} bytes, and one ONNX file holds at most 2 GiB", model.ByteSizeLong());
  return model.SerializeAsString();
}

void save_model(const std::string& path, const Graph& graph, size_t most_inline) {
  // ONNX asks for offsets at which a file can be mapped.
  constexpr size_t kAlignment = 4096;
  const std::string data_path = path + ".data";
  std::optional<AtomicFile> data;
  const auto store = [&](const Tensor& tensor) {
    if (!data) data.emplace(data_path);
    const size_t offset = round_up(data->size(), kAlignment);
    data->write(std::string(offset - data->size(), '\0'));
    data->write(tensor.bytes());
    return ExternalPlace{std::filesystem::path(data_path).filename(), offset};
  };
  const std::string message = serialize_model(graph, store, most_inline);
  if (data) data->commit();
  write_file(path, message);
}

Graph as_written(const Graph& graph) {
  std::map<std::string, Tensor> stored;
  const std::string message = serialize_model(graph, [&](const Tensor& tensor) {
    return ExternalPlace{stored.emplace(std::to_string(stored.size()), tensor).first->first};
  });
  return parse_model(as_bytes(message),
                     [&](const std::string& location) -> Bytes { return stored.at(location).bytes(); });
}

}  // namespace octavo::onnx
