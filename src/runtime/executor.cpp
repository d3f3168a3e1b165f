#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/arena_source.h"

namespace octavo::runtime {

using namespace ir;

namespace {

constexpr int64_t kMostBindings = 64;

// A slice's last row ends before the pitch does.
size_t extent_of(const Value& value) {
  if (value.rows() == 0) return 0;
  return value.byte_size() - (value.pitch - value.channels()) * size_of(value.type);
}

Buffer allocate_arena(const Backend& backend, size_t bytes) {
  const ArenaSource* source = Scoped<ArenaSource>::current();
  return source && source->backend == &backend ? source->allocate(source->state, bytes)
                                               : backend.allocate(bytes);
}

Buffer allocate_arena(const Backend& backend, size_t needed, size_t wanted) {
  try {
    return allocate_arena(backend, std::max(needed, wanted));
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::Device || wanted <= needed) throw;
  }
  return allocate_arena(backend, needed);
}

}  // namespace

Executor::Executor(std::shared_ptr<const Backend> backend, ops::BodyRunner run_body)
    : backend_(std::move(backend)), stream_(backend_->open_stream()), run_body_(std::move(run_body)) {}

void Executor::select(const std::shared_ptr<const Plan>& plan, const Borrowed& borrowed) {
  const auto matches = [&](const Binding& binding) {
    return binding.plan == plan && binding.borrowed == borrowed;
  };
  if (const auto found = std::ranges::find_if(bindings_, matches); found != bindings_.end()) {
    bindings_.splice(bindings_.begin(), bindings_, found);
    return;
  }
  if (!arena_.memory || arena_.size < plan->memory.bytes) {
    stream_->synchronize();
    // Recordings hold addresses, so they go with the old arena.
    bindings_.clear();
    arena_ = {};
    arena_ = allocate_arena(*backend_, plan->memory.bytes, reserved_bytes_);
  }
  if (std::ranges::count(bindings_, false, &Binding::is_pinned) == kMostBindings) {
    auto oldest = std::prev(bindings_.end());
    while (oldest->is_pinned) --oldest;
    // Work in flight may still need the weights that only this plan holds.
    if (oldest->plan != plan) stream_->synchronize();
    bindings_.erase(oldest);
  }

  const Program& program = plan->program;
  std::vector<std::byte*> addresses(program.values.size());
  for (ValueId id = 0; id < std::ssize(addresses); ++id) {
    const ValueId owner = program.owner(id);
    if (const auto lent = borrowed.find(owner); lent != borrowed.end()) {
      addresses[id] = lent->second + program[id].offset;
    } else if (const auto constant = plan->constants.find(owner); constant != plan->constants.end()) {
      addresses[id] = constant->second.data() + program[id].offset;
    } else if (const auto offset = plan->memory.offsets.find(owner); offset != plan->memory.offsets.end()) {
      addresses[id] = arena_.data() + offset->second + program[id].offset;
    }
  }
  bindings_.push_front({plan, borrowed, std::move(addresses)});
}

void Executor::prepare(const std::shared_ptr<const Plan>& plan) {
  select(plan);
  Binding& binding = bindings_.front();
  binding.is_pinned = true;
  const auto is_cold = [](const Step& step) { return step.kernel->needs_warm_up(); };
  if (binding.recordings.empty() && std::ranges::none_of(plan->steps, is_cold)) record(binding);
}

std::byte* Executor::address(ValueId id) const {
  std::byte* found = bindings_.front().addresses[id];
  if (!found) fail_internal("'{}' exists only inside a fused kernel", plan().program[id].name);
  return found;
}

void Executor::upload(ValueId id, Bytes bytes) { stream_->upload(address(id), bytes); }

void Executor::download(ValueId id, std::span<std::byte> bytes) { stream_->download(bytes, address(id)); }

std::byte* Executor::staging(size_t bytes) {
  if (!staging_ || staging_.byte_size() < bytes)
    staging_ = Tensor(DType::UInt8, {static_cast<int64_t>(bytes)});
  return staging_.bytes().data();
}

const std::byte* Executor::view(ValueId id) {
  if (backend_->is_host()) return address(id);
  const size_t bytes = extent_of(plan().program[id]);
  download(id, {staging(bytes), bytes});
  stream_->synchronize();
  return staging(bytes);
}

void Executor::write(ValueId id, const Tensor& tensor) {
  const Value& value = plan().program[id];
  // Read first: between the rows of a slice lie its neighbours.
  auto* bytes = const_cast<std::byte*>(view(id));
  from_plain(value, tensor, bytes);
  if (backend_->is_host()) return;
  upload(id, {bytes, extent_of(value)});
  stream_->synchronize();
}

void Executor::run_staged(const Step& step) {
  const Program& program = plan().program;
  std::map<ValueId, size_t> offsets;
  size_t total = round_up(step.kernel->workspace_bytes(), kBufferAlignment);
  for (const auto* ids : {&step.reads, &step.writes}) {
    for (const ValueId id : *ids) {
      const ValueId owner = program.owner(id);
      if (offsets.emplace(owner, total).second)
        total += round_up(program[owner].byte_size(), kBufferAlignment);
    }
  }
  std::byte* host = staging(total);
  const auto staged = [&](ValueId owner) {
    return std::span(host + offsets.at(owner), program[owner].byte_size());
  };

  std::vector<std::byte*> addresses(program.values.size());
  for (const auto* ids : {&step.reads, &step.writes}) {
    for (const ValueId id : *ids) {
      const ValueId owner = program.owner(id);
      addresses[id] = staged(owner).data() + program[id].offset;
      if (ids == &step.reads || owner != id) download(owner, staged(owner));
    }
  }
  stream_->synchronize();
  step.kernel->run({*stream_, addresses, host});
  for (const ValueId id : step.writes) upload(program.owner(id), staged(program.owner(id)));
  stream_->synchronize();
}

void Executor::enqueue(const Step& step) {
  std::optional<Scoped<ops::BodyRunner>> bodies;
  if (step.is_fallback) bodies.emplace(run_body_);
  if (step.is_fallback && !backend_->is_host()) {
    run_staged(step);
  } else {
    step.kernel->run({*stream_, bindings_.front().addresses, arena_.data() + plan().memory.workspace_offset});
  }
}

void Executor::record(Binding& binding) {
  const std::vector<Step>& steps = binding.plan->steps;
  std::vector<std::function<void()>> recordings;
  for (auto first = steps.begin(); first != steps.end();) {
    // A fallback waits for the device, which a recording cannot, so it stands between two.
    const bool is_fallback = first->is_fallback;
    const auto last =
        std::find_if(first, steps.end(), [&](const Step& step) { return step.is_fallback != is_fallback; });
    std::function<void()> run = [this, run = std::span(first, last), steps = steps.data()] {
      for (const Step& step : run) {
        stream_->begin_step(&step - steps, step.after);
        enqueue(step);
      }
    };
    recordings.push_back(is_fallback ? std::move(run) : stream_->record(std::move(run)));
    first = last;
  }
  binding.recordings = std::move(recordings);
}

void Executor::enqueue_for_capture() {
  const std::vector<Step>& steps = plan().steps;
  if (const auto step = std::ranges::find_if(steps, &Step::is_fallback); step != steps.end()) {
    fail_input("layer '{}' runs on the host, so the call cannot be captured in a CUDA graph",
               plan().layers_of(*step).front().name);
  }
  captured_.insert({bindings_.front().plan, arena_.memory});
  for (const Step& step : steps) enqueue(step);
}

void Executor::enqueue() {
  if (stream_->is_captured()) return enqueue_for_capture();
  Binding& binding = bindings_.front();
  // The host has no set-up that must come before a recording, and a recording's first run may allocate.
  if (binding.recordings.empty() && backend_->is_host()) record(binding);
  if (binding.recordings.empty()) {
    for (const Step& step : binding.plan->steps) enqueue(step);
    // A caller's addresses may never come again, and recording costs as much as many calls.
    if (std::exchange(binding.has_run, true) || binding.borrowed.empty()) record(binding);
  } else {
    for (const auto& replay : binding.recordings) replay();
  }
}

void Executor::run_observed(const Observer& observer) {
  for (const Step& step : plan().steps) {
    enqueue(step);
    observer(*this, step);
  }
}

}  // namespace octavo::runtime
