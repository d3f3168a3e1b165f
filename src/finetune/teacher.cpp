#include "finetune/teacher.h"

#include <algorithm>

#include "compare/judge.h"
#include "tasks/evaluation.h"

namespace octavo::finetuning {
namespace {

std::shared_ptr<engine::Engine> engine_for(const Graph& model, const Loss& loss,
                                           std::shared_ptr<engine::Device> device) {
  return std::make_shared<engine::Engine>(comparison::with_outputs(model, loss.outputs), std::move(device));
}

}  // namespace

Teacher::Teacher(const Graph& float_model, const Loss& loss, std::shared_ptr<engine::Device> device)
    : loss_(loss), context_(engine_for(float_model, loss, std::move(device))) {}

NamedTensors Teacher::targets_for(data::Batch& batch) {
  if (loss_.kind == Loss::Kind::Distillation) return context_.run(batch.inputs);
  return {{loss_.outputs[0], batch.inputs.extract(kTargetKey).mapped()}};
}

Verdict Teacher::judge(const Graph& model, const Samples& samples) {
  engine::Context candidate(engine_for(model, loss_, context_.engine().device()));
  tasks::EvaluationMeter meter(candidate.engine().graph(), candidate.engine().graph().outputs, *samples);
  LossMeter losses(loss_);
  // Either model may be the one that has a fixed batch.
  const data::BatchSizes own = tasks::batch_sizes(candidate.engine(), *samples, 0);
  data::BatchSizes sizes = tasks::batch_sizes(context_.engine(), *samples, own.preferred);
  sizes.smallest = std::max(sizes.smallest, own.smallest);
  data::BatchReader reader(samples, sizes);
  while (auto batch = reader.next()) {
    const NamedTensors targets = targets_for(*batch), actual = candidate.run(batch->inputs);
    meter.add(*batch, actual, loss_.kind == Loss::Kind::Distillation ? targets : context_.run(batch->inputs));
    const auto real_part = [&](const Tensor& tensor) {
      return tasks::part_of(tensor, *batch, 0, batch->count);
    };
    for (const auto& [name, target] : targets)
      losses.add(name, real_part(actual.at(name)), real_part(target));
  }
  Verdict verdict{losses.value(), meter.result()};
  verdict.evaluation.device = context_.engine().device()->label();
  return verdict;
}

}  // namespace octavo::finetuning
