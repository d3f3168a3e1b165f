#include "tasks/pipeline/lane.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "tasks/batching.h"
#include "tensor/shape.h"

namespace octavo::tasks {

std::string refusal_of(const std::function<void()>& body) try {
  body();
  return "";
} catch (const Error& error) {
  if (error.kind() != Error::Kind::BadInput) throw;
  return error.what();
}

Lane::Lane(std::shared_ptr<engine::Engine> engine, Stager* stager) : context_(std::move(engine)) {
  if (!stager) return;
  gatherer_.emplace(*stager, context_.executor().stream());
  suppressor_.emplace(*stager, context_.executor());
}

Lane::~Lane() {
  try {
    context_.executor().stream().synchronize();
  } catch (const Error& error) {
    log_verbose("an abandoned batch failed: {}", error.what());
  }
}

void Lane::start(data::Batch batch, const AnswerReader* reader) {
  batch_ = std::move(batch);
  is_running_ = is_suppressed_ = false;
  refusal_.clear();
  if (batch_.inputs.empty() || (runs_alone && rows_of(batch_) > 1)) return;
  refusal_ = refusal_of([&] {
    context_.upload(batch_.inputs);
    context_.executor().enqueue();
    is_running_ = true;
    is_suppressed_ = suppress(reader);
  });
}

bool Lane::suppress(const AnswerReader* reader) {
  if (!suppressor_ || !reader || reader->task() != Task::Boxes) return false;
  const auto sound = std::ranges::find(batch_.samples, "", &data::SampleInfo::failure);
  return suppressor_->enqueue(reader->detections(), reader->filter(), context_.engine().graph().outputs,
                              rows_of(batch_), sound->frame.value());
}

std::vector<PictureResult> Lane::finish(const AnswerReader* reader, int64_t smallest_batch) {
  std::vector<PictureResult> results(batch_.count);
  if (batch_.inputs.empty()) return results;
  const bool can_run_alone = rows_of(batch_) > 1 && smallest_batch == 1;
  const bool is_done = is_running_ && collect(reader, can_run_alone, results);
  for (int64_t i = 0; !is_done && i < batch_.count; ++i) {
    data::SampleInfo& info = batch_.samples[i];
    if (!info.failure.empty()) continue;
    if (can_run_alone) {
      NamedTensors row;
      for (const auto& [name, tensor] : batch_.inputs) row[name] = tensor.slice(i, i + 1);
      refusal_ = refusal_of([&] { context_.run(row, results[i].outputs); });
      runs_alone |= refusal_.empty();
    }
    if (!refusal_.empty()) info.failure = fmt::format("{}: {}", info.name, refusal_);
  }
  if (gatherer_) {
    // After a refusal, nothing has waited for the copies.
    context_.executor().stream().synchronize();
    gatherer_->release();
  }
  return results;
}

// A first axis that depends on the data may count detections, even where they happen to be as many as the
// pictures.
bool Lane::collect(const AnswerReader* reader, bool can_run_alone, std::vector<PictureResult>& results) {
  NamedTensors whole;
  std::vector<KeptRows> kept;
  refusal_ = refusal_of([&] {
    if (is_suppressed_ || suppress(reader)) {
      kept = suppressor_->collect(batch_.count);
    } else {
      context_.download(whole);
    }
  });
  if (!refusal_.empty() || (can_run_alone && context_.executor().plan().tail)) return false;
  const int64_t rows = rows_of(batch_);
  for (const auto& [name, tensor] : whole) {
    if (rows == 1 ||
        (tensor.rank() > 0 && (can_run_alone ? tensor.dim(0) == rows : tensor.dim(0) % rows == 0)))
      continue;
    if (can_run_alone) return false;
    fail_input(
        "the output '{}' is {} for {} pictures, and cannot be divided among them; use a model that takes a "
        "batch of 1",
        name, format_shape(tensor.shape()), rows);
  }
  for (int64_t i = 0; i < batch_.count; ++i) {
    if (!kept.empty()) results[i].kept = std::move(kept[i]);
    for (const auto& [name, tensor] : whole) results[i].outputs[name] = part_of(tensor, batch_, i, 1);
  }
  return true;
}

}  // namespace octavo::tasks
