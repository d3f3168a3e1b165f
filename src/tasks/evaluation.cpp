#include "tasks/evaluation.h"

#include <algorithm>
#include <future>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "base/thread_limit.h"
#include "data/datasets/lent.h"
#include "graph/names.h"
#include "tasks/classes.h"
#include "tasks/custom_metric.h"
#include "tasks/kept_answers.h"
#include "tasks/row_pairing.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::tasks {
namespace {

struct EvaluatedBatch {
  data::Batch batch;
  NamedTensors actual, expected;
};

void keep_lower(std::optional<double>& lowest, const std::optional<double>& value) {
  if (value && (!lowest || *value < *lowest)) lowest = value;
}

// The reference may take other batch sizes than the model, a fixed one most often.
NamedTensors run_in_pieces(engine::Context& context, const data::Batch& batch,
                           const data::BatchSizes& sizes) {
  const int64_t rows = rows_of(batch);
  if (rows >= sizes.smallest && rows <= sizes.preferred) return context.run(batch.inputs);
  std::map<std::string, std::vector<Tensor>> pieces;
  for (int64_t first = 0; first < rows; first += sizes.preferred) {
    const int64_t count = std::min(sizes.preferred, rows - first);
    data::Batch piece;
    for (const auto& [name, tensor] : batch.inputs) {
      std::vector<Tensor> parts{tensor.slice(first, first + count)};
      parts.resize(1 + std::max<int64_t>(sizes.smallest - count, 0), tensor.slice(first, first + 1));
      piece.inputs[name] = concatenate(parts);
    }
    for (const auto& [name, tensor] : context.run(piece.inputs))
      pieces[name].push_back(part_of(tensor, piece, 0, count));
  }
  NamedTensors outputs;
  for (const auto& [name, parts] : pieces) outputs[name] = concatenate(parts);
  return outputs;
}

void check_same_ports(const engine::Engine& model, const engine::Engine& reference,
                      std::span<const std::string> fed) {
  for (const auto ports : {&Graph::inputs, &Graph::outputs}) {
    for (const Port& port : model.graph().*ports) {
      if (std::ranges::count(reference.graph().*ports, port.name, &Port::name) > 0 ||
          std::ranges::count(fed, port.name) > 0)
        continue;
      fail_input("{}: has no {} '{}', so it cannot be the reference of {}", reference.options().source,
                 ports == &Graph::inputs ? "input" : "output", port.name, model.options().source);
    }
  }
}

}  // namespace

std::optional<int64_t> EvaluationMeter::label_for(int64_t sample, const Tensor& output) {
  const auto label = dataset_->label(sample);
  const int64_t classes = class_count(output);
  if (!label || classes == 0) return std::nullopt;
  if (!named_classes_) named_classes_ = std::ssize(dataset_->class_names());
  if (*named_classes_ > 0) return *named_classes_ == classes ? label : std::nullopt;
  if (*label < classes) return label;
  if (outputs_.size() > 1) return std::nullopt;  // The labels may be for another head.
  fail_input("{}: its label is {}, but the model's classes are 0 to {}", dataset_->name(sample), *label,
             classes - 1);
}

void EvaluationMeter::add(const data::Batch& batch, const NamedTensors& actual,
                          const NamedTensors& expected) {
  samples_ += batch.count;
  for (const Port& port : outputs_) {
    const Tensor& output = actual.at(port.name);
    const bool divides = output.rank() > 0 && output.dim(0) % rows_of(batch) == 0;
    for (int64_t i = 0; i < (divides ? batch.count : 1); ++i) {
      const Tensor own = padding_.unpadded_part(port.name, actual, batch, i);
      const Tensor truth =
          expected.empty() ? Tensor() : padding_.unpadded_part(port.name, expected, batch, i);
      meters_[port.name].add(own, truth, label_for(batch.first + i, own));
    }
  }
}

Evaluation EvaluationMeter::result() const {
  Evaluation evaluation{.samples = samples_};
  OutputScores& overall = evaluation.overall;
  for (const Port& port : outputs_) {
    if (!meters_.contains(port.name)) continue;
    const OutputScores& scores = evaluation.outputs[port.name] = meters_.at(port.name).scores();
    if (!overall.top1) {
      overall.top1 = scores.top1;
      overall.top5 = scores.top5;
      overall.reference_top1 = scores.reference_top1;
    }
    if (!overall.agreement) overall.agreement = scores.agreement;
    keep_lower(overall.sqnr_db, scores.sqnr_db);
    if (scores.sqnr_db == overall.sqnr_db) overall.sqnr_error_db = scores.sqnr_error_db;
    keep_lower(overall.spread, scores.spread);
    overall.mismatched_samples = std::max(overall.mismatched_samples, scores.mismatched_samples);
  }
  return evaluation;
}

Evaluation evaluate_on(const std::shared_ptr<const data::Dataset>& dataset, int64_t batch_size,
                       engine::Context& model, engine::Context* reference,
                       const std::function<void(const data::Batch&, const NamedTensors&)>& visit,
                       const Scoring& scoring, RememberedOutputs* remembered) {
  const data::BatchSizes sizes = batch_sizes(model.engine(), *dataset, batch_size);
  if (reference) check_same_ports(model.engine(), reference->engine(), scoring.fed);
  const data::BatchSizes reference_sizes =
      reference ? batch_sizes(reference->engine(), *dataset, sizes.preferred) : sizes;

  std::vector<Port> outputs = model.engine().graph().outputs;
  TaskMeters tasks(scoring.metrics, model.engine().graph(), *dataset, scoring.scores_any_shapes);
  std::erase_if(outputs, [&](const Port& port) {
    return !scoring.compared.empty() && std::ranges::count(scoring.compared, port.name) == 0;
  });
  std::optional<KeptAnswersMeter> kept;
  if (reference)
    kept.emplace(reference->engine().graph(),
                 scoring.real.empty() ? port_names(model.engine().graph().outputs) : scoring.real,
                 port_names(outputs), scoring.metrics, *dataset);
  EvaluationMeter meter((reference ? reference : &model)->engine().graph(), std::move(outputs), *dataset);
  const std::vector<std::string> suppressed = outputs_after_suppression(model.engine().graph());
  const auto expected_for = [&](const data::Batch& batch) {
    if (auto known = remembered ? remembered->find(batch.inputs) : std::nullopt) return std::move(*known);
    NamedTensors expected = run_in_pieces(*reference, batch, reference_sizes);
    if (remembered) remembered->add(batch.inputs, expected);
    return expected;
  };
  // A GPU computes the next batch while this thread scores the last. The CPU has no cores to spare for that.
  const auto policy =
      model.engine().device()->backend().is_host() ? std::launch::deferred : std::launch::async;
  const auto run = [&, threads = thread_count()](data::Batch batch) {
    const Scoped<ThreadLimit> limit{ThreadLimit(threads)};
    EvaluatedBatch result{std::move(batch)};
    if (reference) result.expected = expected_for(result.batch);
    NamedTensors inputs = result.batch.inputs;
    for (const std::string& name : scoring.fed) inputs[name] = result.expected.at(name);
    result.actual = model.run(inputs);
    return result;
  };
  do {
    Progress progress("Evaluating", dataset->size());
    data::BatchReader reader(dataset, sizes);
    const auto start_next = [&] {
      std::optional<data::Batch> batch = reader.next();
      return batch ? std::async(policy, run, std::move(*batch)) : std::future<EvaluatedBatch>();
    };
    for (std::future<EvaluatedBatch> next = start_next(); next.valid();) {
      const auto [batch, actual, expected] = next.get();
      next = start_next();
      meter.add(batch, reference ? with_rows_paired(actual, expected, suppressed) : actual, expected);
      tasks.add(batch, actual, expected);
      if (kept) kept->add(batch, actual, expected);
      if (visit) visit(batch, expected);
      progress.advance(batch.count);
    }
  } while (data::load_next_part(*dataset));
  Evaluation evaluation = meter.result();
  evaluation.metrics = tasks.scores();
  if (kept) evaluation.kept = kept->result(evaluation);
  evaluation.device = model.engine().device()->label();
  return evaluation;
}

std::vector<std::string> doubts_about(const Evaluation& evaluation) {
  constexpr double kAboutZero = 1;
  std::vector<TaskScore> scores = evaluation.metrics;
  if (const OutputScores& overall = evaluation.overall; scores.empty() && overall.top1)
    scores.push_back(
        {.metric = "top1", .labelled = true, .value = *overall.top1, .reference = overall.reference_top1});
  std::vector<std::string> doubts;
  for (const TaskScore& score : scores) {
    const double value = score.reference.value_or(score.value);
    if (!score.labelled || score.metric == "psnr" || is_custom_metric(score.metric) || value >= kAboutZero)
      continue;
    doubts.push_back(
        fmt::format("the {} scores only {:.2f}% in {}. Check that --preprocess is what it was trained with, "
                    "and that the labels number the classes as it does",
                    score.reference ? "float model itself" : "model", value, score.metric));
  }
  return doubts;
}

}  // namespace octavo::tasks
