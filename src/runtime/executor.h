#pragma once

#include <functional>
#include <list>
#include <memory>
#include <set>

#include "ops/body.h"
#include "runtime/plan.h"

namespace octavo::runtime {

class Executor;

/// Called after each step, when the values that the step wrote can be read. Calibration, comparison and
/// profiling all look through this one hook, and the kernels that run are the same with it as without.
using Observer = std::function<void(Executor&, const Step&)>;

/// Values that own their memory, each with a caller's to use in place of the executor's.
using Borrowed = std::map<ir::ValueId, std::byte*>;

/// Runs plans on one stream, in one block of memory that they share. One thread uses it at a time.
class Executor {
 public:
  explicit Executor(std::shared_ptr<const Backend> backend, ops::BodyRunner run_body = {});
  Executor(const Executor&) = delete;  // Recordings point back here.
  Executor& operator=(const Executor&) = delete;

  /// Its memory will be this large from the start, if the device has that much, so that it need not grow.
  void reserve(size_t bytes) { reserved_bytes_ = bytes; }
  /// Makes `plan` the one that the calls below act on. Values of the previous plan are lost.
  void select(const std::shared_ptr<const Plan>& plan, const Borrowed& borrowed = {});
  /// Selects it and records it without running it, so that its first call costs what later ones do. A plan
  /// that needs a warm-up is recorded in its first call. The recording stays for as long as the executor's
  /// memory does.
  void prepare(const std::shared_ptr<const Plan>& plan);
  const Plan& plan() const { return *bindings_.front().plan; }
  Stream& stream() { return *stream_; }

  /// Where a value lies on the device.
  std::byte* address(ir::ValueId id) const;
  /// Enqueue copies of a value's bytes, in its own layout.
  void upload(ir::ValueId id, Bytes bytes);
  void download(ir::ValueId id, std::span<std::byte> bytes);
  /// Waits, and gives a value's bytes in its own layout. They last until the next call to the executor.
  const std::byte* view(ir::ValueId id);
  /// The same as an ONNX tensor, and its reverse.
  Tensor read(ir::ValueId id) { return to_plain(plan().program[id], view(id)); }
  void write(ir::ValueId id, const Tensor& tensor);

  /// Enqueues the whole plan. The inputs are left as they were, so it can be called again.
  void enqueue();
  void enqueue(const Step& step);
  void run_observed(const Observer& observer);

 private:
  struct Binding {
    std::shared_ptr<const Plan> plan;
    Borrowed borrowed;
    std::vector<std::byte*> addresses;
    bool has_run = false;
    bool is_pinned = false;
    /// Empty until the plan has run once, or has been prepared.
    std::vector<std::function<void()>> recordings;
  };

  void record(Binding& binding);
  void enqueue_for_capture();
  void run_staged(const Step& step);
  std::byte* staging(size_t bytes);

  std::shared_ptr<const Backend> backend_;
  std::unique_ptr<Stream> stream_;
  ops::BodyRunner run_body_;
  size_t reserved_bytes_ = 0;
  Buffer arena_;
  /// The most recently used first.
  std::list<Binding> bindings_;
  /// What callers' graphs point to. Nothing says when those are gone, so it lasts as long as the executor.
  std::set<std::shared_ptr<const void>> captured_;
  Tensor staging_;
};

}  // namespace octavo::runtime
