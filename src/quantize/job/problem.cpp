#include "quantize/job/problem.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/warn.h"
#include "engine/engine_file.h"
#include "engine/shapes.h"
#include "passes/pipeline.h"
#include "quantize/encoding/stored_ranges.h"
#include "quantize/metadata.h"
#include "quantize/search/effort.h"
#include "quantize/search/mixed_precision.h"
#include "tasks/batch_axis.h"

namespace octavo::quantization {
namespace {

bool has_open_batch(const Port& port) {
  return port.shape && !port.shape->empty() && port.shape->front() == kDynamic;
}

}  // namespace

Problem::Problem(const QuantizeOptions& given, const Settings& parsed, std::vector<std::string>& warnings)
    : options(given), settings(parsed), device(engine::open_device(options.device)) {
  priced_device = options.planned_for.empty() ? std::make_shared<engine::Device>(device->primary.backend)
                                              : engine::open_planning_device(options.planned_for);
  priced_device->float_type = device->float_type;
  // The float model is the truth, and must not overflow itself.
  if (settings.writes_fp16) device->float_type = engine::FloatType::Auto;
  load_model(warnings);
  open_samples();
  place_qdq();
  place_on_stored_ranges();
  announce_judged();
  try_metrics();
  if (!settings.methods.empty()) start.sites.method = settings.methods[0];
  // Named methods take few trials, and fewer samples would widen an accuracy target's margin.
  if (split.selection && settings.methods.empty() && !settings.has_accuracy_target())
    split.selection = data::spread_subset(split.selection, Effort(placement).trial_samples);
}

void Problem::load_model(std::vector<std::string>& warnings) {
  model = engine::read_model_file(options.model, nullptr, options.outputs).graph;
  hash = model_hash(model);
  with_context(options.model, [&] {
    if (model.inputs.empty()) fail_input("it has no inputs");
    if (std::ranges::count(model.nodes, kDequantize, &Node::op) > 0)
      fail_input("it is quantized already; give the float model, or pass this one to `octavo build`");
    if (!options.outputs.empty()) passes::cut_outputs(model, options.outputs);
    has_loop_ = std::ranges::count(model.nodes, "Loop", &Node::op) > 0;
    model = compiler::prepare(std::move(model));
  });
  preprocess = preprocess_for(options.data.preprocess, {&model});
  if (const int64_t newest = settings.target.newest_opset; newest > 0 && model.opset > newest) {
    warn(warnings, fmt::format("the model has opset {}, and the oldest release of target {} reads up to {}",
                               model.opset, settings.target.name, newest));
  }
}

void Problem::open_samples() {
  constexpr int64_t kDefaultSamples = 512;
  const DataOptions& data = options.data;
  const std::set<std::string> unbatched = tasks::unbatched_inputs(model, options.data.batch);
  if (!options.validation.empty())
    validation = data::open_dataset({options.validation, preprocess, options.labels, 0, data.seed, unbatched},
                                    model.inputs);
  if (options.max_drop && settings.metrics.empty() && !validation->label(0))
    fail_input(
        "{}: --max-drop needs labels; give --labels, or one subfolder a class; or name a --metric, to take "
        "the float model's output as the truth",
        options.validation);
  if (data.path.empty()) return;
  samples = data::open_dataset(
      {data.path, preprocess, "", data.samples > 0 || data.path == "random" ? data.samples : kDefaultSamples,
       data.seed, unbatched},
      model.inputs);
  const bool writes_model = !options.output.empty();
  // The reserve has no labels, so it cannot stand in for samples that are scored against some.
  const bool is_labelled = !options.labels.empty() || options.max_drop ||
                           (validation && (validation->label(0) || validation->target(0)));
  split = split_samples(samples,
                        {.fitting = settings.calibrates,
                         .selection = writes_model && (settings.chooses || settings.has_accuracy_target()),
                         .verdict = writes_model && !validation,
                         .reserve = writes_model && !options.min_sqnr_db.empty() && !is_labelled},
                        data.seed);
}

const Samples& Problem::verdict_samples() const {
  if (!selected_on.empty() && split.reserve) return split.reserve;
  return validation ? validation : split.verdict ? split.verdict : samples;
}

void Problem::place_qdq(const HasRange& has_range, const char* lack) {
  const Samples& any = samples ? samples : validation;
  const bool holds_calls =
      any ? any->holds_calls() : !tasks::unbatched_inputs(model, options.data.batch).empty();
  if (any) {
    for (const auto& [name, tensor] : any->load(0).inputs) shapes[name] = tensor.shape();
    for (const Port& port : model.inputs) {
      if (port.shape && !port.shape->empty() && port.shape->front() != kDynamic)
        shapes[port.name].front() = port.shape->front();
    }
  }
  is_batch_open = !holds_calls && std::ranges::all_of(model.inputs, has_open_batch);
  with_context(options.model, [&] {
    shapes = engine::complete_shapes(model.inputs, shapes, 1);
    const Shape& first = shapes.at(model.inputs[0].name);
    placement = place(model, shapes, first.empty() || holds_calls ? 1 : first[0], settings.target, has_range);
    for (FloatLayer& layer : placement.declined) {
      if (layer.reason == kNoRange) layer.reason = lack;
    }
    if (placement.products.empty() && placement.declined.empty())
      fail_input("it has no convolution or matrix product, so nothing would run in INT8");
    if (placement.products.empty())
      fail_input("none of its layers can run in INT8; for '{}', {}", placement.declined[0].name,
                 placement.declined[0].reason);
    const Graph placed = placement.graph_of(model);
    start.in_float = products_kept_by_hand(placed, placement, options.keep_float);
    drop_tables_kept_by_hand(placed, placement, options.keep_float);
  });
  // A batch takes one branch and mixes the rows that it selects, and its samples could not be told apart.
  const bool runs_singly =
      !placement.bodies.empty() || std::ranges::any_of(placement.sites, &Site::is_in_tail);
  batch = options.data.batch == 0 && runs_singly ? 1 : options.data.batch;
  for (const auto& [output, decibels] : options.min_sqnr_db) {
    if (!output.empty() && std::ranges::count(placement.judged, output) == 0)
      fail_input("--min-sqnr names '{}', but the outputs judged are {}", output, join_some(placement.judged));
  }
}

// TensorRT's caches have no ranges for an unrolled loop, and older statistics have none for that, for a
// tail or for a body. Both still serve for the rest of the model.
void Problem::place_on_stored_ranges() {
  if (options.cache.empty() && options.statistics.empty()) return;
  if (has_loop_ || std::ranges::any_of(placement.sites, &Site::is_conditional))
    place_qdq(stored_tensors(options.cache, options.statistics, model));
}

void Problem::announce_judged() const {
  for (const std::string& tensor : placement.judged) {
    if (std::ranges::count(model.outputs, tensor, &Port::name) == 0)
      log_notice(
          "'{}' is judged as an output, because what the model makes of it is an index or depends on the "
          "data, and has no SQNR",
          tensor);
  }
  if (!placement.decisions.empty())
    log_notice(
        "rounding can change what the model selects, so the layers after that are judged on the float "
        "model's "
        "selection");
}

// A metric that does not fit the model or the labels should be refused before the search, not after it.
void Problem::try_metrics() const {
  const Samples& scored = validation ? validation : samples;
  if (settings.metrics.empty() || !scored) return;
  tasks::TaskMeters meters(settings.metrics, model, *scored);
  engine::Context context(std::make_shared<engine::Engine>(model, device));
  const auto batch = data::BatchReader(scored, tasks::batch_sizes(context.engine(), *scored, 1)).next();
  const NamedTensors outputs = context.run(batch.value().inputs);
  meters.add(*batch, outputs, outputs);
}

}  // namespace octavo::quantization
