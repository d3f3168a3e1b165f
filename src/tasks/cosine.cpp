#include "tasks/cosine.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "tasks/task_meter.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::tasks {
namespace {

class CosineMeter final : public TaskMeter {
 public:
  void add(const ScoredSample& sample) override {
    const SampleOutput& output =
        sample.first_output([](const Tensor& tensor) { return is_float(tensor.type()) && tensor.size() > 1; },
                            "an output that is a vector of real numbers");
    if (!output.expected) fail_input("it needs --reference, the model whose vectors are the truth");
    output_ = output.name;
    const double cosine = cosine_of(output.actual, output.expected);
    least_ = std::min(least_, cosine);
    sum_ += cosine;
    ++samples_;
  }

  bool reads_padding() const override { return false; }

  TaskScore score() const override {
    return {.output = output_, .value = sum_ / samples_, .reference = 1, .cosine_min = least_};
  }

 private:
  std::string output_;
  double samples_ = 0, sum_ = 0, least_ = 1;
};

}  // namespace

double cosine_of(const Tensor& first, const Tensor& second) {
  const std::vector<float> a = to_floats(first), b = to_floats(second);
  double product = 0, a_squares = 0, b_squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    product += double{a[i]} * b[i];
    a_squares += double{a[i]} * a[i];
    b_squares += double{b[i]} * b[i];
  }
  if (a_squares == 0 && b_squares == 0) return 1;
  const double cosine = product / std::sqrt(a_squares * b_squares);
  return std::isfinite(cosine) ? std::clamp(cosine, -1.0, 1.0) : 0;
}

std::unique_ptr<TaskMeter> make_cosine_meter() { return std::make_unique<CosineMeter>(); }

}  // namespace octavo::tasks
