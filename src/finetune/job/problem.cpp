#include "finetune/job/problem.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/warn.h"
#include "compare/judge.h"
#include "compare/rewritten.h"
#include "engine/engine_file.h"
#include "graph/names.h"
#include "quantize/metadata.h"
#include "quantize/placement/placement.h"
#include "tasks/batch_axis.h"
#include "tasks/batching.h"
#include "tasks/classes.h"
#include "tensor/convert.h"

namespace octavo::finetuning {
namespace {

int64_t fixed_batch(const Graph& model) {
  const auto& shape = model.inputs[0].shape;
  return shape && !shape->empty() ? shape->front() : kDynamic;
}

}  // namespace

Problem::Problem(const FinetuneOptions& given, const Settings& parsed, std::vector<std::string>& warnings)
    : options(given), settings(parsed), device(engine::open_device(options.device)) {
  load_models();
  open_samples(warnings);
  choose_outputs();
}

void Problem::load_models() {
  model = engine::read_model_file(options.model, nullptr).graph;
  const std::vector<std::string> outputs =
      options.outputs.empty() ? port_names(model.outputs) : options.outputs;
  float_model = engine::read_model_file(options.float_model, nullptr, outputs).graph;
  const auto is_quantized = [](const Graph& graph) {
    return std::ranges::count(graph.nodes, kDequantize, &Node::op) > 0;
  };
  if (is_quantized(float_model))
    fail_input("{}: is quantized; give the float model first, and the INT8 one second", options.float_model);
  if (!is_quantized(model))
    fail_input("{}: has no Q/DQ nodes; make it with `octavo quantize`", options.model);
  if (port_names(model.inputs) != port_names(float_model.inputs) || model.inputs.empty()) {
    fail_input("{}: takes '{}', but the float model takes '{}'", options.model,
               join_some(port_names(model.inputs)), join_some(port_names(float_model.inputs)));
  }
  float_hash = quantization::model_hash(float_model);

  float_model = with_context(options.float_model, [&] {
    return compiler::prepare(comparison::with_outputs(std::move(float_model), outputs));
  });
  preprocess = quantization::preprocess_for(options.data.preprocess, {&model, &float_model});
}

void Problem::open_samples(std::vector<std::string>& warnings) {
  const DataOptions& data = options.data;
  samples = data::open_dataset({data.path, preprocess, options.labels, data.samples, data.seed,
                                tasks::unbatched_inputs(float_model, data.batch)},
                               model.inputs);
  if (samples->holds_calls())
    fail_input(
        "{}: training joins samples into batches, and these cannot be joined; every input needs a batch "
        "axis, and the samples must be pictures or NumPy arrays",
        data.path);
  if (!options.validation.empty()) {
    const auto open = [&](const std::string& labels) {
      return data::open_dataset({options.validation, preprocess, labels, 0, data.seed}, model.inputs);
    };
    validation = open(options.validation_labels);
    const bool lacks_labels =
        options.validation_labels.empty() && !validation->label(0) && !validation->target(0);
    if (lacks_labels && settings.loss != Loss::Kind::Distillation) validation = open(options.labels);
  }
  // Small samples are cheap, and their gradients are noisy.
  constexpr size_t kSmallSampleBytes = 64 << 10;
  const NamedTensors first = samples->load(0).inputs;
  const int64_t usual = first.begin()->second.byte_size() > kSmallSampleBytes ? 8 : 32;
  const int64_t fixed = std::max(fixed_batch(model), fixed_batch(float_model));
  batch = fixed > 0 ? fixed : data.batch > 0 ? data.batch : usual;
  if (data.batch > 0 && data.batch != batch)
    warn(warnings,
         fmt::format("the model's batch is fixed at {}; --accumulate joins several for one update", batch));
  for (const auto& [name, tensor] : first)
    example[name] = concatenate(std::vector(std::max<int64_t>(fixed, 1), tensor));
}

void Problem::choose_outputs() {
  NamedShapes shapes;
  for (const auto& [name, tensor] : example) shapes[name] = tensor.shape();
  loss = {settings.loss, with_context(options.float_model, [&] {
            return quantization::place(float_model, shapes, 1, {}).judged_in_head;
          })};
  const GraphIndex index(model);
  for (const std::string& output : loss.outputs) {
    if (!index.producer(output) || std::ranges::count(comparison::rewritten_tensors(model), output,
                                                      &comparison::RewrittenTensor::tensor) > 0)
      fail_input("{}: does not hold '{}' as the float model does; name other tensors with --outputs",
                 options.model, output);
  }
  if (loss.outputs.empty()) fail_input("{}: has no float output; name tensors with --outputs", options.model);
  if (loss.kind == Loss::Kind::Distillation) return;

  const bool classifies = loss.kind == Loss::Kind::CrossEntropy;
  const NamedTensors outputs =
      engine::Context(
          std::make_shared<engine::Engine>(comparison::with_outputs(float_model, loss.outputs), device))
          .run(example);
  const auto suited = std::ranges::find_if(loss.outputs, [&](const std::string& name) {
    return classifies ? tasks::class_count(outputs.at(name)) > 0
                      : outputs.at(name).rank() == 4 && is_one_image(example);
  });
  if (suited == loss.outputs.end())
    fail_input("{}: has no output of {}, which {} needs", options.model,
               classifies ? "class scores" : "images", settings.loss_name);
  loss.outputs = {*suited};
  loss.takes_probabilities = index.producer(loss.outputs[0], "Softmax");
  for (Samples* part : {&samples, &validation}) {
    if (*part) *part = with_targets(*part, loss.kind, example.begin()->second, outputs.at(loss.outputs[0]));
  }
}

}  // namespace octavo::finetuning
