#include "finetune/loss.h"

#include <numeric>

#include "ops/kernel.h"

namespace octavo::finetuning {
namespace {

using autodiff::Expr;

// Keeps a quotient or a logarithm finite.
constexpr double kTiny = 1e-20;

std::string write_cross_entropy(autodiff::Writer& writer, const std::string& output,
                                const std::string& labels, bool takes_probabilities) {
  const int64_t samples = writer.shape(output)[0], classes = writer.shape(output)[1];
  const std::string scores = writer.reshape(output, {samples, classes});
  Expr logarithms = log(Expr(scores) + kTiny);
  if (!takes_probabilities) {
    const Expr shifted = Expr(scores) - detach(Expr(writer.largest(scores, {1})));
    logarithms = shifted - log(Expr(writer.sum(writer.compute(exp(shifted)), {1})));
  }
  std::vector<float> indices(classes);
  std::iota(indices.begin(), indices.end(), 0.0f);
  const Expr is_label = equal(Expr(labels), Expr(writer.constant(make_vector(indices))));
  return writer.compute(Expr(writer.sum(writer.compute(select(is_label, logarithms, 0)), {0, 1})) /
                        static_cast<double>(-samples));
}

double cross_entropy(std::span<const float> scores, float label, bool are_probabilities) {
  const double own = scores[static_cast<size_t>(label)], largest = std::ranges::max(scores);
  if (are_probabilities) return -std::log(own + kTiny);
  double total = 0;
  for (const float score : scores) total += std::exp(score - largest);
  return std::log(total) + largest - own;
}

}  // namespace

std::string Loss::write(autodiff::Writer& writer, const std::string& output,
                        const std::string& target) const {
  if (kind == Kind::CrossEntropy) return write_cross_entropy(writer, output, target, takes_probabilities);
  const Expr truth(target);
  const auto power = [&](const Expr& signal) {
    const Expr counted = kind == Kind::Regression ? select(equal(truth, truth), signal, 0) : signal;
    return Expr(writer.sum(writer.compute(counted * counted), ops::all_axes(writer.rank(output))));
  };
  const Expr noise = power(Expr(output) - truth);
  return writer.compute(noise / (power(truth) + kTiny));
}

void LossMeter::add(const std::string& name, const Tensor& output, const Tensor& target) {
  const std::vector<float> values = to_floats(output), truth = to_floats(target);
  Ratio& ratio = ratios_[name];
  for (size_t i = 0; i < truth.size(); ++i) {
    if (loss_.kind == Loss::Kind::CrossEntropy) {
      const size_t classes = values.size() / truth.size();
      ratio.above +=
          cross_entropy(std::span(values).subspan(i * classes, classes), truth[i], loss_.takes_probabilities);
      ratio.below += 1;
    } else if (loss_.kind == Loss::Kind::Distillation || !std::isnan(truth[i])) {
      const double error = double{values.at(i)} - truth[i];
      ratio.above += error * error;
      ratio.below += double{truth[i]} * truth[i];
    }
  }
}

double LossMeter::value() const {
  double sum = 0;
  for (const auto& [name, ratio] : ratios_) sum += ratio.above / (ratio.below + kTiny);
  return std::isnan(sum) ? HUGE_VAL : sum / static_cast<double>(ratios_.size());
}

}  // namespace octavo::finetuning
