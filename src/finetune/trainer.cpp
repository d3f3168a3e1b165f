#include "finetune/trainer.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"

namespace octavo::finetuning {
namespace {

// Checkpoints are spaced so that they cost a slow disk a small part of its time.
constexpr double kCheckpointBytesPerSecond = 10e6, kLeastCheckpointSeconds = 1, kMostCheckpointShare = 0.05;
constexpr size_t kMostTimes = 1000;

bool are_finite(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) {
    return std::ranges::all_of(entry.second.template values<float>(),
                               [](float value) { return std::isfinite(value); });
  });
}

}  // namespace

void Trainer::resume() {
  Checkpoint checkpoint = load_checkpoint(plan_.checkpoint, plan_.run);
  with_context(plan_.checkpoint, [&] { step_.set_state(checkpoint.state); });
  history_ = std::move(checkpoint.history);
  log_notice("resuming after step {} of {}", history_.step, plan_.steps());
}

void Trainer::save() {
  const Stopwatch clock;
  save_checkpoint(plan_.checkpoint, plan_.run, {history_, step_.state()});
  save_seconds_ = std::max(save_seconds_, clock.seconds() / kMostCheckpointShare);
  since_save_ = {};
}

data::BatchReader Trainer::read_steps(int64_t first, int64_t end) const {
  const int64_t samples = plan_.batch * optimizer_.accumulate;
  return {
      training_series(plan_.samples.fitting, plan_.augmentation, plan_.seed, first * samples, end * samples),
      {plan_.batch, plan_.batch}};
}

TrainingStep::Outcome Trainer::update(data::BatchReader& reader, Rates rates) {
  TrainingStep::Outcome whole;
  for (int64_t part = 0; part < optimizer_.accumulate; ++part) {
    data::Batch batch = reader.next().value();
    const NamedTensors targets = teacher_.targets_for(batch);
    const Stopwatch clock;
    const auto [loss, gradient_norm] = step_.run(batch.inputs, targets, part, rates);
    if (times_.size() < kMostTimes) times_.push_back(clock.milliseconds());
    whole = {whole.loss + loss / static_cast<double>(optimizer_.accumulate), gradient_norm};
  }
  return whole;
}

// Updates at a rate of 0 give gradients, and change no parameter.
void Trainer::measure_rate() {
  std::array<double, 3> rates{};
  data::BatchReader reader = read_steps(0, std::ssize(rates));
  for (double& rate : rates) {
    const auto [loss, norm] = update(reader, {});
    if (std::isfinite(loss + norm)) rate = optimizer_.suited_rate(loss, step_.first_moments(), norm);
    step_.clear_moments();
  }
  std::ranges::sort(rates);
  optimizer_.learning_rate = rates[rates.size() / 2];
  log_verbose("the learning rate is {:.3g}", optimizer_.learning_rate);
}

bool Trainer::close_epoch() {
  FinetuneEpoch epoch{.epoch = std::ssize(history_.epochs)};
  NamedTensors constants;
  if (epoch.epoch > 0) {
    const NamedTensors parameters = step_.parameters();
    if (!are_finite(parameters)) return false;
    constants = student_.constants_for(parameters);
    epoch.training_loss = history_.loss_sum / static_cast<double>(plan_.steps_per_epoch());
  }
  const Verdict verdict = teacher_.judge(student_.model_with(constants), plan_.samples.selection);
  epoch.loss = verdict.loss;
  epoch.scores = verdict.evaluation.overall;
  history_.epochs.push_back(epoch);
  history_.loss_sum = 0;
  if (epoch.loss < history_.epochs.at(history_.best_epoch).loss) {
    history_.best_epoch = epoch.epoch;
    history_.best = std::move(constants);
  }
  return true;
}

Trainer::End Trainer::run() {
  if (history_.epochs.empty()) close_epoch();
  const int64_t first = history_.step, steps = plan_.steps();
  data::BatchReader reader = read_steps(first, steps);
  save_seconds_ =
      std::max(static_cast<double>(step_.state_bytes()) / kCheckpointBytesPerSecond, kLeastCheckpointSeconds);
  Progress progress("Training", steps - first);
  const Stopwatch clock;
  since_save_ = {};
  while (history_.step < steps) {
    const auto [loss, norm] = update(reader, optimizer_.rates_at(history_.step, steps));
    if (!std::isfinite(loss + norm)) return End::Diverged;
    history_.loss_sum += loss;
    const bool ends_epoch = ++history_.step % plan_.steps_per_epoch() == 0;
    if (ends_epoch && !close_epoch()) return End::Diverged;

    const double seconds_left = clock.seconds() * static_cast<double>(steps - history_.step) /
                                static_cast<double>(history_.step - first);
    if (const FinetuneEpoch& epoch = history_.epochs.back(); ends_epoch) {
      log_notice("epoch {} of {}: loss {:.4g}, held out {:.4g}, {:.0f} s left", epoch.epoch, plan_.epochs,
                 *epoch.training_loss, epoch.loss, seconds_left);
    }
    progress.set_label(fmt::format("Training, loss {:<9.4g}", loss));
    progress.advance();
    const bool goes_on = !plan_.on_step || plan_.on_step({history_.step, steps, loss, seconds_left});
    if (!goes_on || since_save_.seconds() > save_seconds_) save();
    if (!goes_on) return End::Interrupted;
  }
  return End::Finished;
}

double Trainer::step_milliseconds() const {
  std::vector<double> times = times_;
  std::ranges::sort(times);
  return times.empty() ? 0 : times[(times.size() - 1) / 2];
}

}  // namespace octavo::finetuning
