#pragma once

#include "engine/context.h"
#include "tasks/answer_reader.h"
#include "tasks/pipeline/gatherer.h"
#include "tasks/pipeline/suppressor.h"

namespace octavo::tasks {

/// What the engine made of one picture: its outputs, or else the detections that the device kept.
struct PictureResult {
  NamedTensors outputs;
  std::optional<KeptRows> kept;
};

/// A stream and the memory for one batch on its way through the engine. Two lanes take batches in turn, so
/// that a device copies one while it computes the other.
class Lane {
 public:
  /// With no `stager`, the host does all but the model.
  Lane(std::shared_ptr<engine::Engine> engine, Stager* stager);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  /// Waits, since the device may be reading the caller's pictures.
  ~Lane();

  Gatherer& gatherer() { return gatherer_.value(); }

  /// Enqueues the batch. `reader` is null until the first picture has had an answer.
  void start(data::Batch batch, const AnswerReader* reader);
  const data::Batch& batch() const { return batch_; }
  /// Waits for the result of each picture. One that the engine refuses gets a failure. `smallest_batch` is
  /// the engine's.
  std::vector<PictureResult> finish(const AnswerReader* reader, int64_t smallest_batch);
  void forget_batch() { batch_ = {}; }

  /// Whether the model has proved to need a call for each picture, though its input takes a batch.
  bool runs_alone = false;

 private:
  bool suppress(const AnswerReader* reader);
  /// False if the pictures should run one by one.
  bool collect(const AnswerReader* reader, bool can_run_alone, std::vector<PictureResult>& results);

  engine::Context context_;
  std::optional<Gatherer> gatherer_;
  std::optional<Suppressor> suppressor_;
  data::Batch batch_;
  /// Whether the batch has been enqueued, whole; and then its suppression.
  bool is_running_ = false, is_suppressed_ = false;
  /// Why the engine does not take the batch.
  std::string refusal_;
};

/// The message, if `body` refuses its input; otherwise empty.
std::string refusal_of(const std::function<void()>& body);

}  // namespace octavo::tasks
