#include "compare/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/pipeline.h"
#include "tasks/padded_tokens.h"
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

}  // namespace

double Score::loss() const {
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
}

bool Score::beats(const Score& other, double margin_db) const {
  const auto count = static_cast<double>(losses.size());
  const double gain = other.loss() - loss();
  double squares = 0;
  for (size_t i = 0; i < losses.size(); ++i) squares += std::pow(other.losses[i] - losses[i] - gain, 2);
  const double standard_error = std::sqrt(squares / std::max(count - 1, 1.0) / count);
  return gain > standard_error && loss() * std::pow(10, margin_db / 10) < other.loss();
}

Graph with_outputs(Graph model, std::span<const std::string> tensors) {
  if (std::ranges::equal(model.outputs, tensors, {}, &Port::name)) return model;
  std::vector<Port> inputs = model.inputs;
  passes::cut_outputs(model, tensors);
  model.inputs = std::move(inputs);
  return model;
}

void Judge::open(Graph model) {
  context_ = std::make_unique<engine::Context>(
      std::make_shared<engine::Engine>(with_outputs(std::move(model), judged_), device_));
}

Judge::Judge(std::shared_ptr<const data::Dataset> samples, const Graph& float_model,
             std::vector<std::string> judged, std::shared_ptr<engine::Device> device, int64_t batch_size)
    : samples_(std::move(samples)), judged_(std::move(judged)), device_(std::move(device)) {
  constexpr size_t kMostBytes = size_t{256} << 20;
  constexpr int64_t kLeastSamples = 4;
  open(float_model);
  // Small batches, so that a quick look at a few samples is really quick.
  data::BatchReader reader(samples_, tasks::batch_sizes(context_->engine(), *samples_,
                                                        batch_size > 0 ? batch_size : kLeastSamples));
  for (size_t bytes = 0; bytes < kMostBytes || size() < kLeastSamples;) {
    auto batch = reader.next();
    if (!batch) break;
    expected_.push_back(context_->run(batch->inputs));
    bytes += bytes_of(batch->inputs) + bytes_of(expected_.back());
    batches_.push_back(std::move(*batch));
  }

  for (const std::string& name : judged_) {
    const auto average = [&](auto term) {
      double sum = 0, count = 0;
      for (size_t i = 0; i < batches_.size(); ++i) {
        for (int64_t sample = 0; sample < batches_[i].count; ++sample) {
          for (const float value :
               to_floats(tasks::unpadded_part(expected_[i].at(name), batches_[i], sample))) {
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

// Half is the plain squared error. The other half weighs each error by the square of the true value, so that
// a rare peak that carries the answer counts, however few elements it has.
double Judge::loss_of(const data::Batch& batch, int64_t sample, const NamedTensors& actual,
                      const NamedTensors& expected) const {
  double loss = 0;
  for (const auto& [name, scale] : scales_) {
    const auto values = to_floats(tasks::unpadded_part(actual.at(name), batch, sample));
    const auto truth = to_floats(tasks::unpadded_part(expected.at(name), batch, sample));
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

Score Judge::score(const Graph& model, int64_t most) {
  std::unique_ptr<engine::Context> previous = std::move(context_);
  open(model);
  tasks::EvaluationMeter meter(context_->engine().graph().outputs, *samples_);
  Score score;
  for (size_t i = 0; i < batches_.size() && batches_[i].first < most; ++i) {
    const NamedTensors actual = context_->run(batches_[i].inputs);
    previous.reset();
    meter.add(batches_[i], actual, expected_[i]);
    for (int64_t sample = 0; sample < batches_[i].count; ++sample)
      score.losses.push_back(loss_of(batches_[i], sample, actual, expected_[i]));
  }
  score.evaluation = meter.result();
  return score;
}

}  // namespace octavo::comparison
