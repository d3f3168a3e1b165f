#pragma once

#include "base/stopwatch.h"
#include "finetune/checkpoint.h"
#include "finetune/teacher.h"
#include "finetune/training_step.h"

namespace octavo::finetuning {

struct TrainingPlan {
  Optimizer optimizer;
  Augmentation augmentation;
  int64_t epochs = 1;
  int64_t batch = 1;
  uint64_t seed = 0;
  SampleUses samples;

  std::string checkpoint;
  /// Identifies the models, the samples and the settings.
  uint64_t run = 0;
  std::function<bool(const FinetuneProgress&)> on_step;

  int64_t steps_per_epoch() const { return ceil_div(samples.fitting->size(), batch * optimizer.accumulate); }
  int64_t steps() const { return epochs * steps_per_epoch(); }
};

/// The training loop. After each epoch it scores the model on the samples kept for selection, and keeps the
/// best.
class Trainer {
 public:
  Trainer(const TrainingPlan& plan, const Student& student, Teacher& teacher, TrainingStep& step)
      : plan_(plan), student_(student), teacher_(teacher), step_(step), optimizer_(plan.optimizer) {
    if (optimizer_.learning_rate == 0) measure_rate();
  }

  /// Goes on from the plan's checkpoint.
  void resume();

  enum class End { Finished, Interrupted, Diverged };
  End run();

  double learning_rate() const { return optimizer_.learning_rate; }
  const History& history() const { return history_; }
  /// The median of the batches so far.
  double step_milliseconds() const;

 private:
  data::BatchReader read_steps(int64_t first, int64_t end) const;
  /// Its loss is the mean of the batches'.
  TrainingStep::Outcome update(data::BatchReader& reader, Rates rates);
  void measure_rate();
  /// False if a parameter is not finite.
  bool close_epoch();
  void save();

  const TrainingPlan& plan_;
  const Student& student_;
  Teacher& teacher_;
  TrainingStep& step_;
  Optimizer optimizer_;
  History history_;
  std::vector<double> times_;
  Stopwatch since_save_;
  double save_seconds_ = 0;
};

}  // namespace octavo::finetuning
