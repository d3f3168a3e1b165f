#include "tasks/pipeline/stager.h"

#include "base/copy_bytes.h"
#include "base/error.h"

namespace octavo::tasks {
namespace {

using Memory = runtime::PictureDevice::Memory;

int64_t row_stride_of(const DevicePicture& picture) {
  return picture.row_stride.value_or(picture.width * picture.column_stride);
}

// From the lowest byte of a picture to the highest. Strides may be negative.
Bytes reach_of(const DevicePicture& picture) {
  constexpr int64_t kLongestStride = int64_t{1} << 40;
  for (const int64_t stride :
       {picture.row_stride.value_or(0), picture.column_stride, picture.channel_stride}) {
    if (stride < -kLongestStride || stride > kLongestStride) fail_input("a stride of {} is too long", stride);
  }
  int64_t low = 0, high = 0;
  for (const int64_t step : {(picture.height - 1) * row_stride_of(picture),
                             (picture.width - 1) * picture.column_stride, 2 * picture.channel_stride})
    (step < 0 ? low : high) += step;
  return {reinterpret_cast<const std::byte*>(picture.data) + low, static_cast<size_t>(high - low + 1)};
}

}  // namespace

StagedPicture Stager::stage(const AnyPicture& picture, int64_t index) {
  const std::string name = data::name_of_picture(picture, index);
  try {
    if (const auto* lying = std::get_if<DevicePicture>(&picture)) return stage_from_device(name, *lying);
    return stage_image(name, data::decode_picture(picture, name), std::holds_alternative<Tensor>(picture));
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput) throw;
    return {{{.name = name, .failure = error.what()}}};
  }
}

StagedPicture Stager::stage_image(const std::string& name, const data::Image& image, bool is_callers) {
  std::optional<data::RemappedSample> sample = feed.remapped_sample_of(name, image.height(), image.width());
  if (!sample) return preprocessed_on_host(name, image);
  data::Remap& remap = sample->remapping.remap;
  remap.row_stride = image.width() * image.channels();
  remap.column_stride = image.channels();
  remap.channel_stride = image.channels() == 1 ? 0 : 1;
  const Bytes pixels = image.pixels.bytes();
  if (!is_callers || device.memory_at(pixels.data()) != Memory::Pinned)
    return with_tables(std::move(*sample), pixels);
  StagedPicture staged = with_tables(std::move(*sample), {});
  staged.pinned_pixels = pixels;
  return staged;
}

StagedPicture Stager::stage_from_device(const std::string& name, const DevicePicture& picture) {
  with_context(name, [&] {
    data::check_image_size(picture.height, picture.width);
    if (!picture.data) fail_input("has no address");
    // A kernel that read other memory would ruin the GPU's context for the whole process.
    const Bytes reach = reach_of(picture);
    for (const std::byte* end : {&reach.front(), &reach.back()}) {
      const Memory memory = device.memory_at(end);
      if (memory == Memory::OtherDevice) fail_input("is on another GPU than the engine");
      if (memory != Memory::Device) fail_input("does not lie in the memory of the engine's GPU");
    }
  });
  std::optional<data::RemappedSample> sample = feed.remapped_sample_of(name, picture.height, picture.width);
  if (!sample) return preprocessed_on_host(name, download(picture));
  data::Remap& remap = sample->remapping.remap;
  remap.pixels = picture.data;
  remap.row_stride = row_stride_of(picture);
  remap.column_stride = picture.column_stride;
  remap.channel_stride = picture.channel_stride;
  StagedPicture staged = with_tables(std::move(*sample), {});
  staged.stream = picture.stream;
  return staged;
}

StagedPicture Stager::with_tables(data::RemappedSample sample, Bytes pixels) {
  const Bytes tables = std::as_bytes(std::span(sample.remapping.tables));
  runtime::Buffer block = pool.take(tables.size() + pixels.size());
  copy_bytes(pixels, copy_bytes(tables, block.data()));
  return {std::move(static_cast<data::Sample&>(sample)), sample.shape, sample.remapping.remap,
          std::move(block), tables.size()};
}

StagedPicture Stager::preprocessed_on_host(const std::string& name, const data::Image& image) {
  data::Sample sample = feed.sample_of(name, image);
  const Tensor input = std::move(sample.inputs.extract(feed.port().name).mapped());
  runtime::Buffer block = pool.take(input.byte_size());
  copy_bytes(input.bytes(), block.data());
  return {std::move(sample), input.shape(), std::nullopt, std::move(block)};
}

data::Image Stager::download(const DevicePicture& picture) {
  const Bytes reach = reach_of(picture);
  std::vector<std::byte> copy(reach.size());
  {
    const std::scoped_lock lock(download_mutex_);
    if (!download_stream_) download_stream_ = backend.open_stream();
    download_stream_->follow(picture.stream);
    download_stream_->download(copy, reach.data());
    download_stream_->synchronize();
  }
  const std::byte* first = copy.data() + (reinterpret_cast<const std::byte*>(picture.data) - reach.data());
  data::Image image(picture.height, picture.width, 3);
  std::byte* out = image.pixels.bytes().data();
  for (int64_t y = 0; y < picture.height; ++y) {
    const std::byte* row = first + y * row_stride_of(picture);
    for (int64_t x = 0; x < picture.width; ++x) {
      for (int64_t c = 0; c < 3; ++c) *out++ = row[x * picture.column_stride + c * picture.channel_stride];
    }
  }
  return image;
}

}  // namespace octavo::tasks
