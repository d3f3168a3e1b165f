#pragma once

#include "data/datasets/pictures.h"
#include "runtime/picture_device.h"
#include "tasks/pipeline/pinned_pool.h"

namespace octavo::tasks {

/// A picture that is ready to be copied to the device, unless it has a `failure`. Its `inputs` are only those
/// that follow from the picture.
struct StagedPicture : data::Sample {
  size_t bytes_to_copy() const { return block.size + pinned_pixels.size(); }

  /// Of the model's input for this picture alone.
  Shape shape;
  /// Absent if the host had to preprocess it. It has the address of its pixels if they are on the device.
  std::optional<data::Remap> remap;
  /// Pinned. The remap's tables and then any pixels; or with no remap, the model's input.
  runtime::Buffer block;
  size_t table_bytes = 0;
  /// The caller's own, in place of those in the block.
  Bytes pinned_pixels;
  /// The caller's stream, for pixels on the device.
  void* stream = nullptr;
};

/// The host's share of the work on a picture whose preprocessing runs on a device. Thread-safe.
class Stager {
 public:
  Stager(const data::PictureFeed& feed, const runtime::Backend& backend, const runtime::PictureDevice& device)
      : feed(feed), backend(backend), device(device), pool(backend) {}

  StagedPicture stage(const AnyPicture& picture, int64_t index);

  const data::PictureFeed& feed;
  const runtime::Backend& backend;
  const runtime::PictureDevice& device;
  PinnedPool pool;

 private:
  StagedPicture stage_image(const std::string& name, const data::Image& image, bool is_callers);
  StagedPicture stage_from_device(const std::string& name, const DevicePicture& picture);
  StagedPicture with_tables(data::RemappedSample sample, Bytes pixels);
  StagedPicture preprocessed_on_host(const std::string& name, const data::Image& image);
  data::Image download(const DevicePicture& picture);

  std::mutex download_mutex_;
  std::unique_ptr<runtime::Stream> download_stream_;
};

}  // namespace octavo::tasks
