#pragma once

#include "engine/context.h"
#include "finetune/samples.h"
#include "octavo/evaluate.h"

namespace octavo::finetuning {

struct Verdict {
  double loss = 0;
  Evaluation evaluation;
};

/// The float model, as the source of targets and the judge of results.
class Teacher {
 public:
  Teacher(const Graph& float_model, const Loss& loss, std::shared_ptr<engine::Device> device);

  /// Takes the labels or target images out of the batch's inputs, or else runs the float model on it.
  NamedTensors targets_for(data::Batch& batch);
  /// Runs a Q/DQ model on the INT8 engine, as it will run when it is deployed.
  Verdict judge(const Graph& model, const Samples& samples);

 private:
  const Loss& loss_;
  engine::Context context_;
};

}  // namespace octavo::finetuning
