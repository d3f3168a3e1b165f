#include "inspect/trt_layers.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "inspect/layer_records.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::inspection {
namespace {

template <class Read>
void read_json(const std::string& path, std::string_view flag, Read read) {
  const std::string text = read_file(path);
  with_context(path, [&] {
    try {
      read(parse_json(text));
    } catch (const Json::exception& error) {
      // The message begins with the library's own code for it, in brackets.
      const std::string_view message = error.what();
      fail_input("this is not what trtexec writes for {}:{}", flag, message.substr(message.find(']') + 1));
    }
  });
}

bool mentions(const std::string& text, std::string_view word) {
  return to_lower(text).find(word) != std::string::npos;
}

// Releases spell formats differently: "Row major linear FP32", "Int8", "Half".
DType type_named_in(const std::string& format) {
  static constexpr auto kWords =
      std::to_array<std::pair<std::string_view, DType>>({{"uint8", DType::UInt8},
                                                         {"int8", DType::Int8},
                                                         {"fp16", DType::Float16},
                                                         {"half", DType::Float16},
                                                         {"bf16", DType::Float16},
                                                         {"bfloat16", DType::Float16},
                                                         {"int32", DType::Int32},
                                                         {"int64", DType::Int64},
                                                         {"bool", DType::Bool}});
  const auto found =
      std::ranges::find_if(kWords, [&](const auto& entry) { return mentions(format, entry.first); });
  return found == kWords.end() ? DType::Float32 : found->second;
}

// A dynamic dimension counts as 1.
int64_t known_elements(Shape shape) {
  for (int64_t& dimension : shape) dimension = dimension < 0 ? 1 : dimension;
  return element_count(shape);
}

std::vector<TensorRecord> read_tensors(const Json& layer, const char* key, int64_t& bytes) {
  std::vector<TensorRecord> tensors;
  for (const Json& entry : layer.value(key, Json::array())) {
    const std::string format = entry.value("Format/Datatype", entry.value("Datatype", ""));
    TensorRecord tensor{entry.at("Name"), type_named_in(format), entry.value("Dimensions", Shape()),
                        entry.value("Format", format)};
    bytes += known_elements(tensor.shape) * static_cast<int64_t>(size_of(tensor.type));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

// Metadata names them from TensorRT 8.6 on. Before that, a fused layer's name is theirs joined.
std::vector<std::string> nodes_of(const Json& layer) {
  std::vector<std::string> nodes;
  const std::string metadata = layer.value("Metadata", ""), name = layer.at("Name");
  constexpr std::string_view kOpening = "[ONNX Layer: ";
  for (size_t at = metadata.find(kOpening); at != std::string::npos; at = metadata.find(kOpening, at)) {
    at += kOpening.size();
    nodes.push_back(metadata.substr(at, metadata.find(']', at) - at));
  }
  if (!nodes.empty() || name.starts_with("Reformatting")) return nodes;
  for (size_t first = 0, end = 0; end != std::string::npos; first = end + 3) {
    end = name.find(" + ", first);
    nodes.push_back(name.substr(first, end - first));
  }
  return nodes;
}

int64_t macs_in(const Json& layer, const LayerRecord& record, int64_t weights) {
  if (record.inputs.empty() || record.outputs.empty()) return 0;
  const Shape &input = record.inputs[0].shape, &output = record.outputs[0].shape;
  const Shape& image = mentions(record.kind + layer.value("ParameterType", ""), "deconv") ? input : output;
  if (weights > 0 && image.size() > 1 && image[1] > 0)
    return element_count(std::array{known_elements(image) / image[1], weights});
  const bool multiplies = mentions(record.kind, "gemm") || mentions(record.kind, "matrixmul");
  return multiplies && !input.empty() && input.back() > 0
             ? element_count(std::array{known_elements(output), input.back()})
             : 0;
}

void explain_trt_layer(const Json& layer, LayerRecord& record) {
  if (record.inputs.empty() || record.outputs.empty() || record.kind == "NoOp") return;
  const TensorRecord &input = record.inputs[0], &output = record.outputs[0];
  if (record.kind == "Reformat") {
    record.reason =
        input.type == output.type
            ? "TensorRT converts between two layouts"
            : fmt::format("TensorRT converts {} to {}{}", name_of(input.type), name_of(output.type),
                          layer.value("Origin", "") == "QDQ" ? ", for a Q or DQ that it did not fuse" : "");
  } else if (is_float(input.type)) {
    record.reason = "its input is float";
    if (record.macs > 0) record.cure = "put Q/DQ on its input and its weights";
  } else if (record.macs > 0 && record.inputs.size() > 1 && is_float(record.inputs.back().type)) {
    record.reason = "its skip input is float";
    record.cure = "put Q/DQ on the skip input of the Add";
  } else if (record.macs > 0 && is_float(output.type)) {
    record.reason = "it computes in INT8 and writes float, because no Q follows that it could fuse";
  }
}

LayerRecord read_trt_layer(const Json& layer) {
  if (layer.is_string())
    fail_input("it has only the names of layers; build the engine with --profilingVerbosity=detailed");
  LayerRecord record{.name = layer.at("Name"),
                     .kind = layer.value("LayerType", ""),
                     .nodes = nodes_of(layer),
                     .tactic = layer.value("TacticName", layer.value("TacticValue", ""))};
  record.inputs = read_tensors(layer, "Inputs", record.bytes);
  record.outputs = read_tensors(layer, "Outputs", record.bytes);
  const auto& typed = record.inputs.empty() ? record.outputs : record.inputs;
  if (!typed.empty()) record.precision = is_8_bit(typed[0].type) ? "int8" : name_of(typed[0].type);

  const Json weights = layer.value("Weights", Json::object());
  const int64_t count =
      weights.is_object() ? element_count(std::array{weights.value("Count", int64_t{0})}) : 0;
  if (count > 0)
    record.bytes += count * static_cast<int64_t>(size_of(type_named_in(weights.value("Type", ""))));
  if (record.kind == "NoOp") record.bytes = 0;
  if (record.kind != "Constant") record.macs = macs_in(layer, record, count);
  explain_trt_layer(layer, record);
  return record;
}

void connect(Inspection& engine, const std::vector<std::string>& bindings) {
  std::map<std::string, std::vector<int64_t>> writers;
  for (LayerRecord& layer : engine.layers) {
    layer.step = &layer - engine.layers.data();
    for (TensorRecord& input : layer.inputs) {
      input.producers = writers[input.name];
      if (!input.producers.empty()) continue;
      input.is_constant = !bindings.empty() && std::ranges::count(bindings, input.name) == 0;
      if (!input.is_constant) engine.shapes[input.name] = input.shape;
    }
    for (TensorRecord& output : layer.outputs) {
      writers[output.name].push_back(layer.step);
      output.is_model_output = std::ranges::count(bindings, output.name) > 0;
    }
  }
}

void add_profile(const Json& profile, std::vector<LayerRecord>& layers) {
  if (!profile.is_array()) fail_input("this is not what trtexec writes for --exportProfile, which is a list");
  size_t matched = 0;
  for (const Json& entry : profile) {
    if (!entry.contains("name")) continue;
    const std::string name = entry.at("name");
    const auto layer = std::ranges::find_if(
        layers, [&](const LayerRecord& record) { return record.name == name && !record.milliseconds; });
    if (layer == layers.end()) continue;
    layer->milliseconds = entry.at(entry.contains("medianMs") ? "medianMs" : "averageMs").get<double>();
    ++matched;
  }
  if (matched == 0) fail_input("it times none of the engine's layers; both files must come from one engine");
}

}  // namespace

Inspection read_trt_layers(const std::string& layers_path, const std::string& profile_path) {
  Inspection engine{.device = "TensorRT"};
  read_json(layers_path, "--exportLayerInfo", [&](const Json& file) {
    if (file.is_array())
      fail_input(
          "this is a list, as --exportProfile writes; give it as --trt-profile, and the file of "
          "--exportLayerInfo as --trt-layers");
    for (const Json& layer : file.at("Layers")) engine.layers.push_back(read_trt_layer(layer));
    if (engine.layers.empty()) fail_input("it lists no layers");
    std::vector<std::string> bindings;
    for (const Json& binding : file.value("Bindings", file.value("I/O Tensors", Json::array())))
      bindings.push_back(binding.is_object() ? binding.at("Name") : binding);
    connect(engine, bindings);
  });
  if (!profile_path.empty())
    read_json(profile_path, "--exportProfile", [&](const Json& file) { add_profile(file, engine.layers); });
  engine.int8_mac_share = int8_mac_share(engine.layers);
  return engine;
}

}  // namespace octavo::inspection
