#include "tasks/task_meter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "tasks/batching.h"
#include "tasks/custom_metric.h"
#include "tensor/shape.h"

namespace octavo::tasks {
namespace {

struct MetricKind {
  std::string_view name;
  std::unique_ptr<TaskMeter> (*make)();
  std::optional<data::LabelKind> labels;
  std::string_view labels_in_words;
};

constexpr std::array<MetricKind, 5> kMetricKinds{{
    {"top1", make_top1_meter, data::LabelKind::Classes, "lines of 'file-name class-index'"},
    {"psnr", make_psnr_meter, data::LabelKind::Targets, "a folder of target images, or an array of them"},
    {"miou", make_miou_meter, data::LabelKind::Targets, "a folder of masks, or an array of them"},
    {"map", make_map_meter, data::LabelKind::Objects,
     "a .json file in COCO's format, or a folder of YOLO's text files"},
    {"cosine", make_cosine_meter, std::nullopt, "the reference's outputs, and no file"},
}};

const MetricKind& metric_kind(std::string_view name) {
  const auto* found = std::ranges::find(kMetricKinds, name, &MetricKind::name);
  if (found == kMetricKinds.end())
    fail_input("--metric '{}' is none of top1, psnr, miou, map and cosine", name);
  return *found;
}

std::unique_ptr<TaskMeter> make_meter(const std::string& name) {
  return is_custom_metric(name) ? Scoped<CustomMetrics>::current()->at(name)() : metric_kind(name).make();
}

bool is_depth(int64_t extent) { return extent == 1 || extent == 3; }

bool takes_channels_last(const Tensor& input) {
  return input.rank() == 4 && !is_depth(input.dim(1)) && is_depth(input.dim(3));
}

const Tensor& largest_input(const data::Batch& batch) {
  return std::ranges::max_element(batch.inputs, {}, [](const auto& input) { return input.second.size(); })
      ->second;
}

data::Frame frame_of_array(const Tensor& input) {
  if (input.rank() < 2) return {};
  const int64_t axis = takes_channels_last(input) ? 1 : input.rank() - 2;
  return {{input.dim(axis), input.dim(axis)}, {input.dim(axis + 1), input.dim(axis + 1)}};
}

}  // namespace

std::vector<Metric> parse_metrics(std::span<const std::string> texts, const std::string& labels) {
  const data::LabelKind given = data::kind_of_labels(labels);
  if (texts.empty() && given == data::LabelKind::Objects) return {{"map"}};
  if (texts.empty() && given == data::LabelKind::Targets)
    fail_input("{}: holds target images or masks; say which with --metric psnr or --metric miou", labels);
  std::vector<Metric> metrics;
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    metrics.push_back(
        {to_lower(text.substr(equals + 1)), equals == std::string::npos ? "" : text.substr(0, equals)});
    if (!is_custom_metric(metrics.back().name)) metric_kind(metrics.back().name);
  }
  const auto uses_labels = [&](const Metric& metric) {
    return is_custom_metric(metric.name) || metric_kind(metric.name).labels == given;
  };
  if (!labels.empty() && !metrics.empty() && std::ranges::none_of(metrics, uses_labels)) {
    fail_input("{}: the labels of --metric {} are {}", labels, metrics[0].name,
               metric_kind(metrics[0].name).labels_in_words);
  }
  return metrics;
}

ScoredSample sample_of(const data::Dataset& dataset, const data::Batch& batch, int64_t i) {
  return {dataset, batch.first + i, batch.samples[i].frame.value_or(frame_of_array(largest_input(batch)))};
}

// An output need not be laid out as the input is. It shows its layout by the channels of a picture, or else
// by the two axes that have the input's proportions.
bool has_channels_last(const Tensor& output, const data::Batch& batch) {
  const Tensor& input = largest_input(batch);
  if (output.rank() != 4 || input.rank() != 4) return takes_channels_last(input);
  if (is_depth(output.dim(1)) != is_depth(output.dim(3))) return is_depth(output.dim(3));
  const auto aspect = [](const Tensor& tensor, bool channels_last) {
    const int64_t rows = channels_last ? 1 : 2;
    return std::log(static_cast<double>(tensor.dim(rows)) / static_cast<double>(tensor.dim(rows + 1)));
  };
  const bool as_input = takes_channels_last(input);
  const auto misfit = [&](bool channels_last) {
    return std::abs(aspect(output, channels_last) - aspect(input, as_input));
  };
  constexpr double kClose = 0.05;
  return misfit(!as_input) < std::min(misfit(as_input), kClose) ? !as_input : as_input;
}

std::string ScoredSample::describe_outputs() const {
  std::vector<std::string> parts;
  parts.reserve(outputs.size());
  for (const SampleOutput& output : outputs) {
    parts.push_back(fmt::format("'{}' is {} {}", output.name, name_of(output.trusted().type()),
                                format_shape(output.trusted().shape())));
  }
  return join_some(parts);
}

const SampleOutput& ScoredSample::first_output(bool (*suits)(const Tensor&), std::string_view wanted) const {
  const auto found = std::ranges::find_if(outputs, suits, &SampleOutput::trusted);
  if (found == outputs.end()) fail_input("it needs {}, but {}", wanted, describe_outputs());
  if (found->actual.shape() != found->trusted().shape()) {
    fail_input("'{}' is {}, but the reference's is {}", found->name, format_shape(found->actual.shape()),
               format_shape(found->expected.shape()));
  }
  return *found;
}

TaskMeters::TaskMeters(std::span<const Metric> metrics, const Graph& model, const data::Dataset& dataset,
                       bool scores_any_shapes)
    : outputs_(model.outputs),
      notes_(model.info.metadata),
      padding_(model),
      dataset_(&dataset),
      scores_any_shapes_(scores_any_shapes) {
  std::vector<std::string> names(outputs_.size());
  std::ranges::transform(outputs_, names.begin(), &Port::name);
  for (const Metric& metric : metrics) {
    if (!metric.output.empty() && std::ranges::count(names, metric.output) == 0)
      fail_input("--metric names '{}', but the outputs are {}", metric.output, join_some(names));
    meters_.emplace_back(metric, make_meter(metric.name));
  }
}

void TaskMeters::add(const data::Batch& batch, const NamedTensors& actual, const NamedTensors& expected) {
  for (const auto& entry : meters_) {
    const Metric& metric = entry.first;
    for (int64_t i = 0; i < batch.count; ++i) {
      ScoredSample sample = sample_of(*dataset_, batch, i);
      sample.notes = &notes_;
      for (const Port& port : outputs_) {
        if (!metric.output.empty() && port.name != metric.output) continue;
        const auto part = [&](const NamedTensors& outputs) {
          return entry.second->reads_padding() ? part_of(outputs.at(port.name), batch, i, 1)
                                               : padding_.unpadded_part(port.name, outputs, batch, i);
        };
        sample.outputs.push_back({port.name, part(actual), expected.empty() ? Tensor() : part(expected)});
        SampleOutput& output = sample.outputs.back();
        if (scores_any_shapes_ && entry.second->needs_same_shape() &&
            output.actual.shape() != output.trusted().shape())
          output.actual = Tensor(output.expected.type(), output.expected.shape());
        output.channels_last = has_channels_last(output.trusted(), batch);
      }
      with_context("--metric " + metric.name, [&] { entry.second->add(sample); });
    }
  }
}

std::vector<TaskScore> TaskMeters::scores() const {
  std::vector<TaskScore> scores;
  for (const auto& entry : meters_) {
    scores.push_back(with_context("--metric " + entry.first.name, [&] { return entry.second->score(); }));
    scores.back().metric = entry.first.name;
  }
  return scores;
}

}  // namespace octavo::tasks
