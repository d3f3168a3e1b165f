#include "base/error.h"
#include "bridge.h"

// The workflows run without the GIL, and take it here to read Python's samples and to call its metrics.

namespace octavo::python {
namespace {

std::vector<data::LentBatch> next_part(const nb::object& parts) {
  const nb::gil_scoped_acquire gil;
  std::vector<data::LentBatch> batches;
  for (const nb::handle batch : nb::builtins()["next"](parts, nb::list())) {
    const nb::object labels = batch[1];
    batches.push_back({tensors_from(batch[0]), labels.is_none() ? Tensor() : tensor_from(labels)});
  }
  return batches;
}

class PythonMeter final : public tasks::TaskMeter {
 public:
  explicit PythonMeter(Held meter) : meter_(std::move(meter)) {}

  bool needs_same_shape() const override { return false; }

  void add(const tasks::ScoredSample& sample) override {
    const auto label = sample.dataset.label(sample.index);
    const auto target = sample.dataset.target(sample.index);
    if ((target && !target->array) || sample.dataset.objects(sample.index))
      fail_input("a Python function takes labels that are class indices or arrays");
    labelled_ = label || target;
    output_ = sample.outputs.at(0).name;

    const nb::gil_scoped_acquire gil;
    nb::dict actual, expected;
    // Copies, since a sample's outputs are views of a batch whose memory may be used again.
    for (const tasks::SampleOutput& output : sample.outputs) {
      actual[to_python(output.name)] = to_python(output.actual.clone());
      if (output.expected) expected[to_python(output.name)] = to_python(output.expected.clone());
    }
    meter_->attr("add")(actual, expected,
                        label ? nb::int_(*label) : to_python(target ? target->array.clone() : Tensor()));
  }

  TaskScore score() const override {
    const nb::gil_scoped_acquire gil;
    const nb::object scores = meter_->attr("scores")();
    TaskScore score{.output = output_, .labelled = labelled_, .value = nb::cast<double>(scores[0])};
    if (!scores[1].is_none()) score.reference = nb::cast<double>(scores[1]);
    return score;
  }

 private:
  Held meter_;
  std::string output_;
  bool labelled_ = false;
};

}  // namespace

data::LentData lend_data(nb::handle sources) {
  data::LentData lent;
  for (const auto [name, object] : nb::cast<nb::dict>(sources)) {
    lent[string_from(name)] = [source = hold(object)](const data::DataSpec& spec,
                                                      std::span<const Port> ports) -> data::LentParts {
      const nb::gil_scoped_acquire gil;
      return [parts = hold(source->attr("open")(to_python(ports), spec.samples, spec.seed))] {
        return next_part(*parts);
      };
    };
  }
  return lent;
}

tasks::CustomMetrics lend_metrics(nb::handle factories) {
  tasks::CustomMetrics metrics;
  for (const auto [name, object] : nb::cast<nb::dict>(factories)) {
    metrics[string_from(name)] = [factory = hold(object)] {
      const nb::gil_scoped_acquire gil;
      return std::make_unique<PythonMeter>(hold((*factory)()));
    };
  }
  return metrics;
}

}  // namespace octavo::python
