#pragma once

#include "data/datasets/batches.h"
#include "data/datasets/prefetcher.h"
#include "tasks/pipeline/stager.h"

namespace octavo::tasks {

using PictureQueue = data::Prefetcher<StagedPicture>;

/// The most bytes of pictures that wait in a queue, or on their way through one stream. A batch of large
/// pictures goes to the device in several parts.
inline constexpr size_t kMostStagedBytes = size_t{64} << 20;

/// Copies pictures to the device and preprocesses them there, into batches like those of a BatchReader.
class Gatherer {
 public:
  Gatherer(Stager& stager, runtime::Stream& stream) : stager_(stager), stream_(stream) {}

  /// Enqueues the work for one batch. The pictures' input lies on the device, and lasts until the next call.
  /// A last batch is filled up to the `earlier` batch's shape, which costs less than a plan for another.
  data::Batch next(PictureQueue& queue, data::BatchSizes sizes, const Shape& earlier);
  /// Lets go of the pictures. The stream must be idle.
  void release();

 private:
  struct Row {
    int64_t index;
    StagedPicture picture;
  };

  /// Enqueues the work for the rows that are held, of a batch that has at least `rows`.
  void flush(int64_t rows, size_t row_bytes);

  Stager& stager_;
  runtime::Stream& stream_;
  std::vector<Row> held_;
  runtime::Buffer held_remaps_;
  /// On the device.
  runtime::Buffer pictures_, input_;
};

/// Replaces a buffer on the device that is too small, with room to spare.
void make_room(runtime::Buffer& buffer, size_t bytes, const runtime::Backend& backend);

}  // namespace octavo::tasks
