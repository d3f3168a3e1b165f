#include "tasks/pipeline/gatherer.h"

#include <algorithm>
#include <set>

#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::tasks {

void make_room(runtime::Buffer& buffer, size_t bytes, const runtime::Backend& backend) {
  if (buffer.size >= bytes) return;
  buffer = {};
  buffer = backend.allocate(bytes + bytes / 4);
}

void Gatherer::release() {
  held_.clear();
  held_remaps_ = {};
}

void Gatherer::flush(int64_t rows, size_t row_bytes) {
  if (input_.size < rows * row_bytes) {
    // An earlier part of the batch may be in it.
    const runtime::Buffer smaller = input_;
    make_room(input_, rows * row_bytes, stager_.backend);
    if (smaller.size > 0) stream_.upload(input_.data(), {smaller.data(), smaller.size});
    stream_.synchronize();
  }
  const auto aligned = [](size_t bytes) { return round_up(bytes, ir::kBufferAlignment); };
  size_t used = aligned(held_.size() * sizeof(data::Remap)), total = used;
  held_remaps_ = stager_.pool.take(used);
  for (const Row& row : held_) total += row.picture.remap ? aligned(row.picture.bytes_to_copy()) : 0;
  make_room(pictures_, total, stager_.backend);

  auto* remaps = held_remaps_.data<data::Remap>();
  int64_t count = 0;
  std::set<void*> followed;
  for (const auto& [index, picture] : held_) {
    std::byte* result = input_.data() + index * row_bytes;
    std::byte* place = picture.remap ? pictures_.data() + used : result;
    stream_.upload(place, {picture.block.data(), picture.block.size});
    if (!picture.remap) continue;
    if (!picture.pinned_pixels.empty()) stream_.upload(place + picture.table_bytes, picture.pinned_pixels);
    used += aligned(picture.bytes_to_copy());
    data::Remap& remap = remaps[count++] = *picture.remap;
    remap.tables = reinterpret_cast<const int32_t*>(place);
    remap.result = result;
    if (!remap.pixels) {
      remap.pixels = reinterpret_cast<const uint8_t*>(place + picture.table_bytes);
    } else if (followed.insert(picture.stream).second) {
      stream_.follow(picture.stream);
    }
  }
  if (count == 0) return;
  stream_.upload(pictures_.data(), std::as_bytes(std::span(remaps, count)));
  stager_.device.remap(stream_, pictures_.data<data::Remap>(), count,
                       int64_t{remaps->height} * remaps->width);
}

data::Batch Gatherer::next(PictureQueue& queue, data::BatchSizes sizes, const Shape& earlier) {
  const Port& port = stager_.feed.port();
  data::Batch batch{.first = queue.position(), .is_call = stager_.feed.holds_calls()};
  std::map<std::string, std::vector<Tensor>> companions;
  Shape shape;
  size_t row_bytes = 0, held_bytes = 0;
  int64_t sound_row = -1;
  for (; batch.count < sizes.preferred && !queue.exhausted(); ++batch.count, queue.pop()) {
    StagedPicture& picture = queue.front();
    if (picture.failure.empty() && sound_row >= 0 && picture.shape != shape) break;
    batch.samples.push_back(static_cast<const data::SampleInfo&>(picture));
    if (!picture.failure.empty()) continue;
    if (held_bytes >= kMostStagedBytes) {
      flush(batch.count, row_bytes);
      stream_.synchronize();
      release();
      held_bytes = 0;
    }
    shape = picture.shape;
    row_bytes = element_count(shape) * size_of(port.type);
    sound_row = batch.count;
    for (const auto& [name, tensor] : picture.inputs) companions[name].resize(batch.count + 1, tensor);
    held_bytes += picture.bytes_to_copy();
    held_.push_back({batch.count, std::move(picture)});
  }
  if (sound_row < 0) return batch;

  int64_t rows = 1;
  if (!batch.is_call) {
    const bool follows_its_like = queue.exhausted() && earlier.size() == shape.size() &&
                                  std::equal(shape.begin() + 1, shape.end(), earlier.begin() + 1);
    rows = shape[0] = std::max({batch.count, sizes.smallest, follows_its_like ? earlier[0] : 0});
  }
  flush(rows, row_bytes);
  for (int64_t row = 0; row < rows; ++row) {
    if (row >= batch.count || !batch.samples[row].failure.empty())
      stream_.upload(input_.data() + row * row_bytes, {input_.data() + sound_row * row_bytes, row_bytes});
  }
  batch.inputs[port.name] = Tensor::wrap(port.type, shape, input_.data());
  for (auto& [name, tensors] : companions) {
    tensors.resize(rows, Tensor(tensors.back()));
    batch.inputs[name] = concatenate(tensors);
  }
  return batch;
}

}  // namespace octavo::tasks
