#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "octavo/report.h"
#include "report/figures.h"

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
  put(json, "sqnr_error_db", scores.sqnr_error_db);
  put(json, "spread", scores.spread);
  if (scores.mismatched_samples > 0) json["mismatched_samples"] = scores.mismatched_samples;
  return json;
}

Json metric_json(const TaskScore& score) {
  Json json{{score.metric, score.value}};
  put(json, ("reference_" + score.metric).c_str(), score.reference);
  put(json, "map50", score.map50);
  put(json, "detections_kept", score.detections_kept);
  put(json, "cosine_min", score.cosine_min);
  return json;
}

Json evaluation_json(const Evaluation& evaluation) {
  Json json{{"samples", evaluation.samples}, {"device", evaluation.device}};
  json.update(scores_json(evaluation.overall));
  json["outputs"] = Json::object();
  for (const auto& [name, scores] : evaluation.outputs) json["outputs"][name] = scores_json(scores);
  // Backwards, so that the first of a kind stands for the model.
  for (const auto& score : std::views::reverse(evaluation.metrics)) {
    json.update(metric_json(score));
    json["outputs"][score.output].update(metric_json(score));
  }
  json["kept"] = list_of(evaluation.kept, [](const KeptAnswers& kept) {
    return Json{{"output", kept.output}, {"measure", kept.measure}, {"value", kept.value},
                {"low", kept.low},       {"high", kept.high},       {"good", kept.good}};
  });
  return json;
}

Json tensor_json(const TensorRecord& tensor) {
  return {{"name", tensor.name},
          {"type", name_of(tensor.type)},
          {"shape", tensor.shape},
          {"layout", tensor.layout},
          {"producers", tensor.producers}};
}

Json layer_json(const LayerRecord& layer) {
  Json json{{"name", layer.name},
            {"kind", layer.kind},
            {"nodes", layer.nodes},
            {"precision", layer.precision},
            {"inputs", list_of(layer.inputs, tensor_json)},
            {"outputs", list_of(layer.outputs, tensor_json)},
            {"tactic", layer.tactic},
            {"step", layer.step},
            {"macs", layer.macs},
            {"bytes", layer.bytes},
            {"reason", layer.reason},
            {"cure", layer.cure},
            {"host_steps", layer.host_steps}};
  if (!layer.module_path.empty()) json["module"] = layer.module_path;
  put(json, "ms", layer.milliseconds);
  put(json, "estimated_ms", layer.estimated_ms);
  return json;
}

Json finding_json(const Finding& finding) {
  return {{"severity", finding.rejected ? "rejected" : "unfused"},
          {"rule", finding.rule},
          {"message", finding.message},
          {"cure", finding.cure},
          {"nodes", finding.nodes}};
}

Json extreme_json(const Extreme& extreme) {
  return {{"difference", extreme.difference},
          {"position", extreme.position},
          {"baseline", extreme.baseline},
          {"subject", extreme.subject}};
}

Json difference_json(const Difference& difference) {
  const auto channel_json = [](const ChannelError& entry) {
    return Json{{"channel", entry.channel}, {"sqnr_db", entry.sqnr_db}, {"error_share", entry.error_share}};
  };
  return {{"sqnr_db", difference.sqnr_db},
          {"cosine", difference.cosine},
          {"elements", difference.elements},
          {"differing", difference.differing},
          {"not_finite", difference.not_finite},
          {"max_abs", extreme_json(difference.largest_absolute)},
          {"max_rel", extreme_json(difference.largest_relative)},
          {"worst_channels", list_of(difference.worst_channels, channel_json)}};
}

Json values_json(const ValueSummary& values) {
  return {{"min", values.least},
          {"max", values.greatest},
          {"mean", values.mean},
          {"std", values.deviation},
          {"histogram", {{"low", values.low}, {"high", values.high}, {"counts", values.counts}}}};
}

Json compared_layer_json(const LayerComparison& layer) {
  Json json{{"name", layer.name},
            {"kind", layer.kind},
            {"nodes", layer.nodes},
            {"steps", layer.steps},
            {"tactic", layer.tactic},
            {"tensor", layer.tensor},
            {"type", name_of(layer.type)},
            {"sqnr_db", layer.accumulated.sqnr_db},
            {"isolated_sqnr_db", layer.isolated.sqnr_db},
            {"cause", layer.cause},
            {"kernel_disagrees", layer.kernel_disagrees},
            {"clipped_share", layer.clipped_share},
            {"accumulated", difference_json(layer.accumulated)},
            {"isolated", difference_json(layer.isolated)},
            {"values", values_json(layer.values)}};
  if (layer.kernel) json["kernel"] = difference_json(*layer.kernel);
  if (layer.range_low) json["range"] = Json::array({*layer.range_low, *layer.range_high});
  return json;
}

Json compared_output_json(const OutputComparison& output) {
  Json json{{"type", name_of(output.type)}, {"passed", output.passed}};
  json.update(difference_json(output.difference));
  if (std::isfinite(output.needed_atol)) json["needed_atol"] = output.needed_atol;
  if (std::isfinite(output.needed_rtol)) json["needed_rtol"] = output.needed_rtol;
  if (output.mismatched_samples > 0) json["mismatched_samples"] = output.mismatched_samples;
  json["baseline"] = values_json(output.baseline);
  json["subject"] = values_json(output.subject);
  json["error"] = values_json(output.error);
  return json;
}

Json latency_json(const Latency& latency) {
  return {{"mean", latency.mean}, {"p50", latency.p50}, {"p95", latency.p95}, {"p99", latency.p99}};
}

Json timing_json(const Timing& timing) {
  Json json{{"iterations", timing.iterations},
            {"latency_ms", latency_json(timing.latency_ms)},
            {"host_latency_ms", latency_json(timing.host_latency_ms)},
            {"throughput", timing.throughput}};
  if (const auto& repeated = timing.repeated_host_latency_ms)
    json["repeated_host_latency_ms"] = latency_json(*repeated);
  const auto kernel_json = [](const KernelTime& kernel) {
    return Json{{"ms", kernel.milliseconds},
                {"bytes", kernel.bytes},
                {"tops", report::tops_of(kernel)},
                {"gb_per_s", report::gigabytes_per_second_of(kernel)},
                {"layers", list_of(kernel.layers, layer_json)}};
  };
  if (!timing.profile.empty()) json["profile"] = list_of(timing.profile, kernel_json);
  return json;
}

}  // namespace

std::string to_json(const QuantizeResult& result) {
  Json json{{"output", result.output},     {"passed", result.passed()},
            {"verified", result.verified}, {"verdict", result.verdict},
            {"recipe", result.recipe},     {"fitted_samples", result.fitted_samples}};
  json.update(evaluation_json(result.evaluation));
  json["int8_mac_share"] = result.int8_mac_share;
  json["float_layers"] = list_of(result.float_layers, [](const FloatLayer& layer) {
    return Json{{"name", layer.name}, {"reason", layer.reason}, {"macs", layer.macs}};
  });
  if (const auto& estimate = result.estimate) {
    json["estimate"] = {{"device", estimate->device},
                        {"shapes", estimate->shapes},
                        {"ms", estimate->ms},
                        {"plain_ms", estimate->plain_ms},
                        {"slowdown", estimate->slowdown()}};
  }
  json["warnings"] = result.warnings;
  json["failures"] = result.failures;
  json["blamed_layers"] = result.blamed_layers;
  json["most_harmful"] = result.most_harmful;
  json["advice"] = result.advice;
  json["trials"] = list_of(result.trials, [](const RecipeTrial& trial) {
    Json entry{{"recipe", trial.recipe},
               {"sqnr_db", trial.sqnr_db},
               {"accepted", trial.accepted},
               {"estimated_ms", trial.estimated_ms},
               {"samples", trial.samples}};
    put(entry, "detections_kept", trial.detections_kept);
    put(entry, "agreement", trial.agreement);
    return entry;
  });
  return dumped(json);
}

std::string to_json(const FinetuneResult& result) {
  Json json{{"output", result.output},
            {"checkpoint", result.checkpoint},
            {"passed", result.passed()},
            {"verified", result.verified},
            {"loss", result.loss},
            {"fitted_samples", result.fitted_samples},
            {"trained_values", result.trained_values},
            {"batch", result.batch},
            {"learned_scales", result.learned_scales},
            {"learning_rate", result.learning_rate},
            {"steps", result.steps},
            {"step_ms", result.step_milliseconds},
            {"seconds", result.seconds},
            {"best_epoch", result.best_epoch}};
  json.update(evaluation_json(result.evaluation));
  json["before"] = evaluation_json(result.before);
  json["epochs"] = list_of(result.epochs, [](const FinetuneEpoch& epoch) {
    Json entry{{"epoch", epoch.epoch}, {"loss", epoch.loss}};
    put(entry, "training_loss", epoch.training_loss);
    entry.update(scores_json(epoch.scores));
    entry.erase("sqnr_error_db");  // A checkpoint does not keep it.
    return entry;
  });
  json["warnings"] = result.warnings;
  json["failures"] = result.failures;
  return dumped(json);
}

std::string to_json(const BuildResult& result) {
  return dumped({{"output", result.output},
                 {"device", result.device},
                 {"min_shapes", result.range.min},
                 {"opt_shapes", result.range.opt},
                 {"max_shapes", result.range.max},
                 {"kernels", result.kernels},
                 {"context_bytes", result.context_bytes},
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
  Json json{{"device", result.device}, {"outputs", outputs}};
  if (const auto& summary = result.pictures) {
    const auto failure_json = [](const Prediction& answer) {
      return Json{{"file", answer.file}, {"error", answer.error}};
    };
    json.update({{"pictures", summary->count},
                 {"seconds", summary->seconds},
                 {"files", summary->files},
                 {"failed", list_of(summary->failed, failure_json)}});
  }
  return dumped(json);
}

std::string to_json(const Evaluation& result) { return dumped(evaluation_json(result)); }

std::string to_json(const Benchmark& result) {
  Json json{{"device", result.device}, {"shapes", result.shapes}};
  json.update(timing_json(result.timing));
  if (result.reference) json["reference"] = timing_json(*result.reference);
  if (result.limits.int8_tops > 0) json["limits"]["int8_tops"] = result.limits.int8_tops;
  if (result.limits.gigabytes_per_second > 0) json["limits"]["gb_per_s"] = result.limits.gigabytes_per_second;
  return dumped(json);
}

std::string to_json(const Inspection& result) {
  Json json{{"device", result.device},
            {"shapes", result.shapes},
            {"int8_mac_share", result.int8_mac_share},
            {"activation_bytes", result.activation_bytes},
            {"layers", list_of(result.layers, layer_json)}};
  if (result.host_steps) json["host_steps"] = *result.host_steps;
  put(json, "estimated_ms", result.estimated_ms);
  if (!result.target.empty())
    json.update({{"target", result.target},
                 {"accepted", result.accepted()},
                 {"findings", list_of(result.findings, finding_json)}});
  if (const auto& engine = result.engine) {
    Json& record = json["engine"] = {{"min_shapes", engine->range.min},
                                     {"opt_shapes", engine->range.opt},
                                     {"max_shapes", engine->range.max},
                                     {"file_bytes", engine->file_bytes}};
    for (const auto& [key, text] : {std::pair{"preprocess", engine->preprocess},
                                    {"image_input", engine->image_input},
                                    {"recipe", engine->recipe},
                                    {"source", engine->source}}) {
      if (!text.empty()) record[key] = text;
    }
  }
  if (!result.not_compiled.empty()) json["not_compiled"] = result.not_compiled;
  return dumped(json);
}

std::string to_json(const Comparison& result) {
  const auto side_json = [](const ComparedSide& side) {
    return Json{{"file", side.file}, {"device", side.device}};
  };
  Json json{{"passed", result.passed},
            {"baseline", side_json(result.baseline)},
            {"subject", side_json(result.subject)},
            {"samples", result.samples},
            {"checked_samples", result.checked_samples},
            {"shapes", result.shapes}};
  put(json, "atol", result.atol);
  put(json, "rtol", result.rtol);
  json["kernels_disagreeing"] = std::ranges::count(result.layers, true, &LayerComparison::kernel_disagrees);
  json["outputs"] = Json::object();
  for (const OutputComparison& output : result.outputs) {
    json["sqnr_db"] = std::min(output.difference.sqnr_db, json.value("sqnr_db", output.difference.sqnr_db));
    json["outputs"][output.name] = compared_output_json(output);
  }
  json["most_harmful"] = result.most_harmful;
  json["layers"] = list_of(result.layers, compared_layer_json);
  json["files"] = result.files;
  return dumped(json);
}

}  // namespace octavo
