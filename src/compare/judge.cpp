#include "compare/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compare/decisions.h"
#include "graph/index.h"
#include "ops/infer.h"
#include "passes/pipeline.h"
#include "tasks/kept_answers.h"
#include "tensor/convert.h"

namespace octavo::comparison {
namespace {

// Far above any real loss, and still finite when squared and summed.
constexpr double kHopelessLoss = 1e12;

size_t bytes_of(const NamedTensors& tensors) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.byte_size();
  return bytes;
}

double sum_of(const Score& score, size_t samples) {
  const auto losses = std::span(score.losses).first(samples);
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

struct Gain {
  double mean = 0, standard_error = 0;
};

// On the samples of `score`, with its losses raised by the margin.
Gain gain_over(const Score& rival, const Score& score, double margin_db) {
  const size_t samples = score.losses.size();
  const double count = static_cast<double>(samples), factor = std::pow(10, margin_db / 10 / score.power);
  const double mean = (sum_of(rival, samples) - factor * sum_of(score, samples)) / count;
  double squares = 0;
  for (size_t i = 0; i < samples; ++i)
    squares += std::pow(rival.losses[i] - factor * score.losses[i] - mean, 2);
  return {mean, std::sqrt(squares / std::max(count - 1, 1.0) / count)};
}

}  // namespace

double Score::loss() const {
  return std::pow(sum_of(*this, losses.size()) / static_cast<double>(losses.size()), power);
}

bool Score::beats(const Score& other, double margin_db) const {
  if (losses.size() < other.losses.size()) return false;
  const Gain gain = gain_over(other, *this, 0);
  return gain.mean > gain.standard_error && gain_over(other, *this, margin_db).mean > 0;
}

double Score::loss_beside(const Score& other) const {
  const double theirs = sum_of(other, losses.size());
  return theirs > 0 ? other.loss() * std::pow(sum_of(*this, losses.size()) / theirs, power) : loss();
}

Graph with_outputs(Graph model, std::span<const std::string> tensors, std::span<const Port> decisions) {
  if (decisions.empty() && std::ranges::equal(model.outputs, tensors, {}, &Port::name)) return model;
  std::vector<std::string> wanted(tensors.begin(), tensors.end());
  for (const Port& decision : decisions) {
    if (std::ranges::count(wanted, decision.name) == 0) wanted.push_back(decision.name);
    model.outputs.push_back(decision);
  }
  // Some ranks are known only once the inputs' shapes are.
  const ops::TypeMap types = ops::infer_types(model);
  const GraphIndex index(model);
  std::vector<Port> unranked;
  for (const std::string& tensor : tensors) {
    if (!types.contains(tensor) && index.producer(tensor)) unranked.push_back({tensor});
  }
  std::ranges::move(unranked, std::back_inserter(model.outputs));
  std::vector<Port> inputs = model.inputs;
  passes::cut_outputs(model, wanted);
  model.inputs = std::move(inputs);
  return model;
}

Judge::Judge(std::shared_ptr<const data::Dataset> samples, const Graph& float_model,
             std::vector<std::string> judged, std::shared_ptr<engine::Device> device, int64_t batch_size,
             std::vector<Port> decisions)
    : samples_(std::move(samples)),
      judged_(std::move(judged)),
      decisions_(std::move(decisions)),
      device_(std::move(device)),
      float_model_(taking_decisions(with_outputs(float_model, judged_), decisions_)),
      engine_(std::make_shared<engine::Engine>(with_outputs(float_model, judged_, decisions_), device_)) {
  constexpr size_t kMostBytes = size_t{256} << 20;
  constexpr int64_t kLeastSamples = 4;
  engine::Context context(engine_);
  // Small batches, so that a quick look at a few samples is really quick.
  data::BatchReader reader(
      samples_, tasks::batch_sizes(*engine_, *samples_, batch_size > 0 ? batch_size : kLeastSamples));
  for (size_t bytes = 0; bytes < kMostBytes || size() < kLeastSamples;) {
    auto batch = reader.next();
    if (!batch) break;
    expected_.push_back(context.run(batch->inputs));
    bytes += bytes_of(batch->inputs) + bytes_of(expected_.back());
    inputs_.push_back(batch->inputs);
    for (const Port& decision : decisions_)
      inputs_.back()[decision.name] = expected_.back().at(decision.name);
    batches_.push_back(std::move(*batch));
  }

  for (const std::string& name : judged_) {
    const auto average = [&](auto term) {
      double sum = 0, count = 0;
      for (size_t i = 0; i < batches_.size(); ++i) {
        for (int64_t sample = 0; sample < batches_[i].count; ++sample) {
          for (const float value :
               to_floats(padding_.unpadded_part(name, expected_[i], batches_[i], sample))) {
            sum += std::isfinite(value) ? term(value) : 0;
            ++count;
          }
        }
      }
      return sum / std::max(count, 1.0);
    };
    const double mean = average([](double value) { return value; });
    const auto square = [mean](double value) { return (value - mean) * (value - mean); };
    scales_[name] = {mean, average(square),
                     average([&](double value) { return square(value) * square(value); })};
  }
}

void Judge::aim_at_task(const Graph& float_model, std::vector<tasks::Metric> metrics) {
  task_ = {&float_model, std::move(metrics)};
  for (const Port& port : float_model.outputs) {
    if (std::ranges::count(judged_, port.name) > 0) task_->outputs.push_back(port.name);
  }
  if (!task_->outputs.empty())
    detection_loss_ = DetectionLoss::find(float_model, task_->outputs, *samples_, batches_, expected_);
}

// Half is the plain squared error. The other half weighs each error by the square of the true value, so that
// a rare peak that carries the answer counts, however few elements it has.
double Judge::loss_of(const data::Batch& batch, int64_t sample, const NamedTensors& actual,
                      const NamedTensors& expected) const {
  double loss = 0;
  for (const auto& [name, scale] : scales_) {
    const auto values = to_floats(padding_.unpadded_part(name, actual, batch, sample));
    const auto truth = to_floats(padding_.unpadded_part(name, expected, batch, sample));
    if (values.size() != truth.size()) loss += 1;
    if (values.size() != truth.size() || truth.empty() || !(scale.fourth > 0)) continue;
    double plain = 0, weighted = 0;
    for (size_t i = 0; i < truth.size(); ++i) {
      if (!std::isfinite(truth[i])) continue;
      const double error = double{values[i]} - truth[i], deviation = truth[i] - scale.mean;
      plain += error * error;
      weighted += error * error * deviation * deviation;
    }
    loss += (plain / scale.second + weighted / scale.fourth) / 2 / static_cast<double>(truth.size());
  }
  return loss < kHopelessLoss ? loss / static_cast<double>(scales_.size()) : kHopelessLoss;
}

Score Judge::score_until(const Graph& model, const HeadStart* start,
                         const std::function<bool(const Score&)>& is_enough) {
  std::shared_ptr<engine::Engine> previous = std::move(engine_);
  Graph judged_part = taking_decisions(with_outputs(model, judged_), decisions_);
  engine_ = std::make_shared<engine::Engine>(
      start ? start->shorten(std::move(judged_part)) : std::move(judged_part), device_);
  engine::Context context(engine_);
  tasks::EvaluationMeter meter(float_model_, engine_->graph().outputs, *samples_);
  std::optional<tasks::KeptAnswersMeter> kept;
  if (task_ && !task_->outputs.empty())
    kept.emplace(*task_->float_model, task_->outputs, task_->outputs, task_->metrics, *samples_);
  Score score{.power = detection_loss_ ? 2 : 1};
  for (size_t i = 0; i < batches_.size() && !is_enough(score); ++i) {
    const data::Batch& batch = batches_[i];
    const NamedTensors actual = context.run(start ? start->inputs_of(engine_->graph(), i) : inputs_[i]);
    previous.reset();
    meter.add(batch, actual, expected_[i]);
    if (kept) kept->add(batch, actual, expected_[i]);
    for (int64_t sample = 0; sample < batch.count; ++sample) {
      double& loss = score.losses.emplace_back(loss_of(batch, sample, actual, expected_[i]));
      // The least noise tips some doubtful object over. In a sum of squares, that one would decide
      // everything.
      if (detection_loss_)
        loss = (std::sqrt(loss) + detection_loss_->of(batch, sample, actual, expected_[i])) / 2;
    }
  }
  score.evaluation = meter.result();
  if (kept) score.evaluation.kept = kept->result(score.evaluation);
  return score;
}

Score Judge::score(const Graph& model) {
  return score_until(model, nullptr, [](const Score&) { return false; });
}

Score Judge::score_variant(const Graph& model, int64_t most) {
  const auto needed = static_cast<size_t>(
      std::ranges::count_if(batches_, [&](const data::Batch& batch) { return batch.first < most; }));
  if (!head_start_ || head_start_->batch_count() < needed)
    head_start_.emplace(float_model_, std::span(inputs_).first(needed), device_);
  return score_until(model, &*head_start_,
                     [&](const Score& so_far) { return std::ssize(so_far.losses) >= most; });
}

// The bars rise with the share that has been seen, to end at those of Score::beats. That share is also one of
// the rival's loss, since a model may be worse on most samples and cure the few that matter.
Score Judge::race(const Graph& model, const Score& rival, double margin_db) {
  constexpr size_t kFewestSamples = 8;
  constexpr double kLeastShare = 0.2;
  const size_t all = rival.losses.size();
  return score_until(model, nullptr, [&](const Score& so_far) {
    const size_t count = so_far.losses.size();
    if (count < kFewestSamples) return false;
    const double share = std::min(static_cast<double>(count) / static_cast<double>(all),
                                  sum_of(rival, count) / sum_of(rival, all));
    const Gain plain = gain_over(rival, so_far, 0), net = gain_over(rival, so_far, margin_db);
    return share >= kLeastShare && (plain.mean < (3 * share - 2) * plain.standard_error ||
                                    net.mean < (3 * share - 3) * net.standard_error);
  });
}

}  // namespace octavo::comparison
