#include "octavo/compare.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "api/image_input.h"
#include "api/model_settings.h"
#include "base/error.h"
#include "base/file_transaction.h"
#include "base/log.h"
#include "base/text.h"
#include "compare/baseline.h"
#include "compare/blame.h"
#include "compare/compare_on.h"
#include "data/arrays/stored_array.h"
#include "data/datasets/dataset.h"
#include "graph/names.h"
#include "inspect/layer_records.h"
#include "passes/pipeline.h"
#include "quantize/metadata.h"
#include "tasks/batch_axis.h"

namespace octavo {
namespace {

constexpr int64_t kComparedSamples = 32;

struct Contestant {
  ComparedSide side;
  std::shared_ptr<engine::Device> device;
};

void check_options(const CompareOptions& options) {
  for (const auto& [flag, tolerance] : {std::pair{"--atol", options.atol}, {"--rtol", options.rtol}}) {
    if (tolerance && !(*tolerance >= 0 && std::isfinite(*tolerance)))
      fail_input("{} must be a finite number of 0 or more, not {}", flag, *tolerance);
  }
}

std::array<Contestant, 2> open_devices(const CompareOptions& options) {
  const std::vector<std::string> names = split(options.device.name, ',');
  if (names.size() > 2) fail_input("--device names {} devices, and there are two sides", names.size());
  if (options.other.empty() && names.size() < 2)
    fail_input("give a second model, or two devices, such as --device cpu,reference");
  const auto open = [&](const std::string& file, std::string_view name) {
    DeviceOptions wanted = options.device;
    wanted.name = trim(name);
    auto device = engine::open_device(wanted);
    return Contestant{{file, wanted.name, device->label()}, std::move(device)};
  };
  const std::string& other = options.other.empty() ? options.model : options.other;
  const Contestant first = open(options.model, names[0]);
  Contestant second = names.size() == 2 ? open(other, names[1]) : first;
  second.side.file = other;
  return {first, std::move(second)};
}

int specialisation(const Contestant& contestant) {
  const runtime::Backend& backend = contestant.device->backend();
  return backend.kind() == "reference" ? 0 : backend.is_host() ? 1 : 2;
}

// A model that `quantize --outputs` has cut is held against the same part of the whole one.
void cut_to_match(Graph& baseline, const Graph& subject) {
  const GraphIndex index(baseline);
  std::vector<std::string> outputs;
  for (const Port& output : subject.outputs) {
    if (!index.producer(output.name)) return;
    outputs.push_back(output.name);
  }
  passes::cut_outputs(baseline, outputs);
}

std::shared_ptr<const data::Dataset> open_samples(const DataOptions& data, int64_t default_count,
                                                  const engine::Engine& model, const Graph* other) {
  const auto preprocess = quantization::preprocess_for(data.preprocess, {&model.graph(), other});
  return data::open_dataset({data.path, preprocess, "", data.samples != 0 ? data.samples : default_count,
                             data.seed, tasks::unbatched_inputs(model.graph(), data.batch)},
                            api::ports_for(model));
}

void warn_of_few_matches(const Comparison& result, size_t kernels) {
  if (3 * result.layers.size() >= kernels) return;
  log_warning(
      "only {} of the subject's {} kernels write a tensor that the baseline has by name and shape, so the "
      "error cannot be traced to single layers; are these forms of one model?",
      result.layers.size(), kernels);
}

std::vector<std::string> find_most_harmful(const Graph& truth, engine::Engine& subject,
                                           const NamedShapes& shapes,
                                           const std::shared_ptr<const data::Dataset>& samples) {
  if (comparison::is_quantized(truth) || !comparison::is_quantized(subject.graph())) return {};
  int64_t macs = 0;
  for (const LayerRecord& layer : inspection::layer_records(*subject.plan(shapes))) macs += layer.macs;
  return comparison::names_of(
      comparison::blame_layers(compiler::prepare(truth), subject.graph(), macs, samples, subject.device()));
}

}  // namespace

Comparison compare(const CompareOptions& options) {
  check_options(options);
  FileTransaction files;
  files.will_write_into(options.extract);
  files.will_write(options.save_outputs);
  auto [baseline, subject] = open_devices(options);
  std::shared_ptr<const data::Dataset> samples;
  std::unique_ptr<comparison::Comparer> comparer;
  std::shared_ptr<engine::Engine> second_model;
  Graph first_model;
  if (options.other.empty()) {
    if (specialisation(baseline) > specialisation(subject)) std::swap(baseline, subject);
    const auto model = engine::open_engine(options.model, subject.device);
    samples = open_samples(options.data, kComparedSamples, *model, nullptr);
    comparer = comparison::compare_devices(baseline.device, model);
  } else if (data::is_array_file(MappedFile(options.other).bytes())) {
    engine::ModelFile file = engine::read_model_file(options.model, baseline.device.get());
    samples =
        open_samples(options.data, 0, engine::Engine(file.graph, baseline.device, file.options), nullptr);
    comparer =
        comparison::compare_with_arrays(std::move(file), baseline.device, options.other, samples->size());
    subject.side = {options.other};
  } else {
    engine::ModelFile tried = engine::read_model_file(options.other, subject.device.get());
    engine::ModelFile truth =
        engine::read_model_file(options.model, baseline.device.get(), port_names(tried.graph.outputs));
    if (comparison::is_quantized(truth.graph) && !comparison::is_quantized(tried.graph)) {
      std::swap(truth, tried);
      std::swap(baseline, subject);
    }
    api::match_image_inputs(truth, tried);
    cut_to_match(truth.graph, tried.graph);
    second_model =
        std::make_shared<engine::Engine>(std::move(tried.graph), subject.device, std::move(tried.options));
    samples = open_samples(options.data, kComparedSamples, *second_model, &truth.graph);
    first_model = truth.graph;
    comparer = comparison::compare_models(std::move(truth), baseline.device, second_model);
  }
  Comparison result = comparison::compare_on(samples, *comparer, options);
  result.baseline = baseline.side;
  result.subject = subject.side;
  if (second_model) {
    warn_of_few_matches(result, second_model->plan(result.shapes)->steps.size());
    comparer.reset();
    result.most_harmful = find_most_harmful(first_model, *second_model, result.shapes, samples);
  }
  files.commit();
  return result;
}

}  // namespace octavo
