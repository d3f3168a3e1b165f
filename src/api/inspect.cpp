#include "octavo/inspect.h"

#include <algorithm>

#include "api/model_settings.h"
#include "base/error.h"
#include "engine/engine_file.h"
#include "inspect/layer_records.h"
#include "inspect/lint.h"
#include "inspect/trt_layers.h"
#include "quantize/encoding/attention_spelling.h"
#include "quantize/metadata.h"
#include "quantize/placement/target.h"

namespace octavo {
namespace {

bool is_ours(const Graph& model) { return model.info.metadata.contains(comparison::kProvenanceKey); }

std::vector<Finding> lint_for(const quantization::Target& target, const onnx::FileOutline& outline,
                              const Graph* model) {
  using Rules = quantization::Target::Rules;
  if (target.rules == Rules::OnnxRuntime && model) return inspection::lint_for_onnxruntime(*model);
  if (target.rules != Rules::TensorRt) return {};
  const auto lint = [&](const Graph* graph) {
    return inspection::lint_for_tensorrt(
        outline, graph,
        {target.newest_opset, target.last_opset, target.needs_float_weights, target.is_strongly_typed});
  };
  const auto quantize_would_cure = [&](const Finding& finding) {
    Graph respelt = *model;
    quantization::spell_attention_for_tensorrt(respelt);
    return std::ranges::count(lint(&respelt), finding.rule, &Finding::rule) == 0;
  };
  std::vector<Finding> findings = lint(model);
  for (Finding& finding : findings) {
    if (model && is_ours(*model) && finding.rule == "extra-node")
      finding.cure += "; `quantize --skip smoothing,centring` adds none";
    if (finding.rule.starts_with("attention-") && quantize_would_cure(finding))
      finding.cure = "`quantize` rewrites this for a TensorRT target; or " + finding.cure;
  }
  return findings;
}

EngineRecord engine_record(const engine::ModelFile& file, const std::string& path) {
  const auto& metadata = file.graph.info.metadata;
  const auto text = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  return {file.options.range.value(),         quantization::stored_preprocess(file.graph).value_or(""),
          text(quantization::kImageInputKey), quantization::stored_recipe(file.graph),
          text(quantization::kSourceKey),     std::ssize(MappedFile(path).bytes())};
}

// In a file of Octavo's, a layer's input lacks Q/DQ only where `quantize` had a reason to leave it out.
void withdraw_advice(LayerRecord& layer) {
  if (!layer.cure.starts_with("put Q/DQ on its input") && !layer.cure.starts_with("put Q/DQ on that input"))
    return;
  layer.cure.clear();
  if (layer.macs > 0 && layer.precision != "int8")
    layer.reason += "; `quantize` left it so, and gave the reason in its list of float layers";
}

void add_layers(Inspection& result, engine::Engine& model, const NamedShapes& shapes) {
  result.shapes = api::shapes_for(model, shapes);
  const auto plan = model.plan(result.shapes);
  result.layers = inspection::layer_records(*plan);
  const inspection::UserNodes user_nodes(model.graph());
  result.host_steps = 0;
  result.estimated_ms = 0;
  for (LayerRecord& layer : result.layers) {
    user_nodes.restate(layer);
    if (is_ours(model.graph())) withdraw_advice(layer);
    *result.host_steps += layer.host_steps;
    *result.estimated_ms += layer.estimated_ms.value_or(0);
  }
  result.int8_mac_share = inspection::int8_mac_share(result.layers);
  result.activation_bytes = static_cast<int64_t>(plan->memory.bytes);
}

}  // namespace

Inspection inspect(const InspectOptions& options) {
  if (options.model.empty() == options.trt_layers.empty()) fail_input("give either a model or --trt-layers");
  if (options.model.empty() && !options.planned_for.empty())
    fail_input("--for needs a model, not --trt-layers");
  if (!options.trt_layers.empty())
    return inspection::read_trt_layers(options.trt_layers, options.trt_profile);
  if (!options.trt_profile.empty()) fail_input("--trt-profile needs --trt-layers");

  auto target = quantization::Target::parse(options.target.empty() ? "tensorrt" : options.target);
  const auto device = options.planned_for.empty()
                          ? engine::open_device(options.device)
                          : engine::open_planning_device(options.planned_for,
                                                         engine::parse_float_type(options.device.float_type));
  Inspection result{.device = device->label(), .target = target.name};
  std::optional<onnx::FileOutline> outline;
  if (!engine::is_engine_file(options.model)) outline = onnx::outline_file(options.model);
  if (outline && !outline->unsupported.empty()) {
    // Why TensorRT refuses a file that cannot be imported either may be just what the user came for.
    result.findings = lint_for(target, *outline, nullptr);
    result.not_compiled = fmt::format("Octavo does not run {}", outline->unsupported.begin()->first);
    if (!result.accepted()) return result;
  }
  // An engine's tactics and packed weights are for a device that is present.
  engine::ModelFile file =
      engine::read_model_file(options.model, device->backend().is_present() ? device.get() : nullptr);
  result.findings = with_context(options.model, [&] {
    if (auto recorded = options.target.empty() ? quantization::stored_target(file.graph) : std::nullopt)
      target = std::move(*recorded);
    result.target = target.name;
    return lint_for(target, outline.value_or(onnx::FileOutline{file.graph.opset}), &file.graph);
  });
  if (!outline) result.engine = engine_record(file, options.model);
  engine::Engine model(std::move(file.graph), device, std::move(file.options));
  add_layers(result, model, options.shapes);
  return result;
}

}  // namespace octavo
