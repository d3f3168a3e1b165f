#include <nlohmann/json.hpp>

#include "octavo/report.h"

namespace octavo {
namespace {

using Json = nlohmann::ordered_json;

// Names come from the user's files, and need not be valid UTF-8.
std::string dumped(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <class Item, class Convert>
Json list_of(const std::vector<Item>& items, Convert convert) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

void put(Json& json, const char* key, const std::optional<double>& value) {
  if (value) json[key] = *value;
}

Json scores_json(const OutputScores& scores) {
  Json json = Json::object();
  put(json, "top1", scores.top1);
  put(json, "top5", scores.top5);
  put(json, "reference_top1", scores.reference_top1);
  put(json, "agreement", scores.agreement);
  put(json, "sqnr_db", scores.sqnr_db);
  put(json, "spread", scores.spread);
  if (scores.mismatched_samples > 0) json["mismatched_samples"] = scores.mismatched_samples;
  return json;
}

Json evaluation_json(const Evaluation& evaluation) {
  Json json{{"samples", evaluation.samples}, {"device", evaluation.device}};
  json.update(scores_json(evaluation.overall));
  json["outputs"] = Json::object();
  for (const auto& [name, scores] : evaluation.outputs) json["outputs"][name] = scores_json(scores);
  return json;
}

Json tensor_json(const TensorRecord& tensor) {
  return {{"name", tensor.name},
          {"type", name_of(tensor.type)},
          {"shape", tensor.shape},
          {"layout", tensor.layout}};
}

Json layer_json(const LayerRecord& layer) {
  return {{"name", layer.name},
          {"kind", layer.kind},
          {"nodes", layer.nodes},
          {"precision", layer.precision},
          {"inputs", list_of(layer.inputs, tensor_json)},
          {"outputs", list_of(layer.outputs, tensor_json)},
          {"tactic", layer.tactic},
          {"step", layer.step},
          {"macs", layer.macs},
          {"bytes", layer.bytes},
          {"reason", layer.reason}};
}

Json latency_json(const Latency& latency) {
  return {{"mean", latency.mean}, {"p50", latency.p50}, {"p95", latency.p95}, {"p99", latency.p99}};
}

Json timing_json(const Timing& timing) {
  Json json{{"iterations", timing.iterations},
            {"latency_ms", latency_json(timing.latency_ms)},
            {"host_latency_ms", latency_json(timing.host_latency_ms)},
            {"throughput", timing.throughput}};
  const auto kernel_json = [](const KernelTime& kernel) {
    return Json{{"ms", kernel.milliseconds}, {"layers", list_of(kernel.layers, layer_json)}};
  };
  if (!timing.profile.empty()) json["profile"] = list_of(timing.profile, kernel_json);
  return json;
}

}  // namespace

std::string to_json(const QuantizeResult& result) {
  Json json{{"output", result.output},
            {"passed", result.passed()},
            {"verified", result.verified},
            {"recipe", result.recipe},
            {"fitted_samples", result.fitted_samples}};
  json.update(evaluation_json(result.evaluation));
  json["int8_mac_share"] = result.int8_mac_share;
  json["float_layers"] = list_of(result.float_layers, [](const FloatLayer& layer) {
    return Json{{"name", layer.name}, {"reason", layer.reason}, {"macs", layer.macs}};
  });
  json["warnings"] = result.warnings;
  json["failures"] = result.failures;
  json["blamed_layers"] = result.blamed_layers;
  json["advice"] = result.advice;
  json["trials"] = list_of(result.trials, [](const RecipeTrial& trial) {
    Json entry{{"recipe", trial.recipe}, {"sqnr_db", trial.sqnr_db}, {"accepted", trial.accepted}};
    put(entry, "agreement", trial.agreement);
    return entry;
  });
  return dumped(json);
}

std::string to_json(const BuildResult& result) {
  return dumped({{"output", result.output},
                 {"device", result.device},
                 {"min_shapes", result.range.min},
                 {"opt_shapes", result.range.opt},
                 {"max_shapes", result.range.max},
                 {"kernels", result.kernels},
                 {"int8_mac_share", result.int8_mac_share},
                 {"seconds", result.seconds}});
}

std::string to_json(const RunResult& result) {
  const auto class_json = [](const ClassScore& entry) {
    return Json{{"index", entry.index}, {"name", entry.name}, {"probability", entry.probability}};
  };
  Json outputs = Json::object();
  for (const RunOutput& output : result.outputs) {
    Json& json = outputs[output.name] = {
        {"type", name_of(output.tensor.type())}, {"shape", output.tensor.shape()}, {"files", output.files}};
    if (!output.top_classes.empty())
      json["top_classes"] =
          list_of(output.top_classes, [&](const auto& sample) { return list_of(sample, class_json); });
  }
  return dumped({{"device", result.device}, {"outputs", outputs}});
}

std::string to_json(const Evaluation& result) { return dumped(evaluation_json(result)); }

std::string to_json(const Benchmark& result) {
  Json json{{"device", result.device}, {"shapes", result.shapes}};
  json.update(timing_json(result.timing));
  if (result.reference) json["reference"] = timing_json(*result.reference);
  return dumped(json);
}

std::string to_json(const Inspection& result) {
  return dumped({{"device", result.device},
                 {"shapes", result.shapes},
                 {"int8_mac_share", result.int8_mac_share},
                 {"activation_bytes", result.activation_bytes},
                 {"layers", list_of(result.layers, layer_json)}});
}

}  // namespace octavo
