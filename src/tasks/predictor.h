#pragma once

#include <list>
#include <mutex>

#include "tasks/pipeline/lane.h"

namespace octavo::tasks {

/// From pictures to answers, in three stages that overlap: threads decode pictures, the caller's thread runs
/// the engine on batches, and threads read the answers from its outputs. A GPU does the preprocessing and a
/// YOLO's suppression, and on the CPU those threads do. Each stage holds a bounded number of pictures. Any
/// number of threads may call it at once.
class Predictor {
 public:
  /// Gets an answer on any thread, where it does what is slow, such as encoding a picture. What it returns is
  /// then called on the caller's thread, in the pictures' order.
  using Consumer = std::function<std::function<void()>(int64_t index, Prediction)>;

  /// `inputs` are the model's, with what the engine's range fixes. `options.preprocess` is not read.
  Predictor(std::shared_ptr<engine::Engine> engine, std::span<const Port> inputs,
            std::optional<data::Preprocess> preprocess, PredictOptions options);

  void run(const data::PictureSource& pictures, const Consumer& consume);

  /// Only once a picture has had an answer.
  const AnswerReader& reader() const { return reader_.value(); }

 private:
  class Pass;

  const std::shared_ptr<engine::Engine> engine_;
  const PredictOptions options_;
  const ModelNotes notes_;
  const data::PictureFeed feed_;
  const data::BatchSizes sizes_;
  std::mutex mutex_;
  std::optional<AnswerReader> reader_;
  /// Absent if the device does no preprocessing.
  std::optional<Stager> stager_;
  std::list<Lane> idle_lanes_;
};

}  // namespace octavo::tasks
