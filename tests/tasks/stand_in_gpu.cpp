#include "tasks/stand_in_gpu.h"

#include "backends/reference/backend.h"
#include "tasks/rows.h"
#include "tasks/suppression.h"

namespace octavo::test {

StandInGpu::StandInGpu() : reference_(reference::open_backend()) {}

runtime::Buffer StandInGpu::noted(size_t bytes, Memory kind) const {
  runtime::Buffer buffer = HostBackend::allocate(bytes);
  if (kind == Memory::Pinned) pinned_bytes += bytes;
  const std::scoped_lock lock(mutex_);
  allocations_.push_back({buffer.memory, bytes, kind});
  return buffer;
}

StandInGpu::Memory StandInGpu::memory_at(const void* address) const {
  const std::scoped_lock lock(mutex_);
  for (const Allocation& one : allocations_) {
    const std::shared_ptr<std::byte> first = one.memory.lock();
    if (first && address >= first.get() && address < first.get() + one.size) return one.kind;
  }
  return Memory::Host;
}

void StandInGpu::remap(runtime::Stream& /*stream*/, const data::Remap* remaps, int64_t count,
                       int64_t pixels) const {
  remapped += count;
  for (const data::Remap& remap : std::span(remaps, count)) {
    for (int32_t i = 0; i < pixels; ++i) remap.write_pixel(i);
  }
}

void StandInGpu::suppress(runtime::Stream& /*stream*/, const runtime::Suppression& job,
                          std::byte* /*workspace*/) const {
  suppressed += job.pictures;
  const runtime::CandidateLayout& layout = job.layout;
  const Tensor output = Tensor::wrap(job.holds_halves ? DType::Float16 : DType::Float32,
                                     layout.by_column ? Shape{job.pictures, layout.width(), layout.rows}
                                                      : Shape{job.pictures, layout.rows, layout.width()},
                                     const_cast<std::byte*>(job.output));
  const tasks::DetectionFilter filter{.nms_iou = job.nms_iou,
                                      .max_detections = static_cast<size_t>(job.max_detections),
                                      .max_candidates = static_cast<size_t>(job.max_candidates)};
  for (int64_t picture = 0; picture < job.pictures; ++picture) {
    const tasks::Rows rows(output.slice(picture, picture + 1), layout.by_column);
    tasks::Detections found;
    for (int64_t row = 0; row < rows.count; ++row) {
      const float best = layout.best_score(rows, row);
      if (!(best > job.min_score)) continue;
      layout.each_class(rows, row, best, job.min_score, job.is_multi_label,
                        [&](int64_t category, float score) {
                          found.push_back({layout.box_of(rows, row, row), category, score, row});
                        });
    }
    const auto turned = [&](int64_t row) { return runtime::TurnedBox::of(rows, row); };
    found = layout.is_oriented ? suppress_oriented(found, turned, filter) : suppress_overlaps(found, filter);
    float* next = job.kept + picture * job.max_detections * job.kept_width();
    for (const tasks::Detection& one : found) {
      for (int field = 0; field < 4; ++field) *next++ = rows.at(one.row, field);
      for (const double value : {one.score, static_cast<double>(one.category), static_cast<double>(one.row)})
        *next++ = static_cast<float>(value);
      for (int64_t field = rows.width - layout.extras; field < rows.width; ++field)
        *next++ = rows.at(one.row, field);
    }
    if (std::ssize(found) < job.max_detections) next[runtime::Suppression::kScore] = 0;
  }
}

}  // namespace octavo::test
