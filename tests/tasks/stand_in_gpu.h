#pragma once

#include <atomic>
#include <mutex>

#include "runtime/host_backend.h"
#include "runtime/picture_device.h"

namespace octavo::test {

/// The reference back end, with a GPU's work on pictures in plain loops. It takes a Predictor down a GPU's
/// path on a machine that has none.
class StandInGpu final : public runtime::HostBackend, public runtime::PictureDevice {
 public:
  StandInGpu();

  std::string kind() const override { return reference_->kind(); }
  std::string description() const override { return "a stand-in for a GPU"; }
  runtime::Buffer allocate(size_t bytes) const override { return noted(bytes, Memory::Device); }
  runtime::Buffer allocate_pinned(size_t bytes) const override { return noted(bytes, Memory::Pinned); }
  std::vector<runtime::Tactic> tactics(const ir::Program& program, size_t position) const override {
    return reference_->tactics(program, position);
  }

  Memory memory_at(const void* address) const override;
  void remap(runtime::Stream& stream, const data::Remap* remaps, int64_t count,
             int64_t pixels) const override;
  size_t workspace_bytes(const runtime::Suppression& /*job*/) const override { return 0; }
  void suppress(runtime::Stream& stream, const runtime::Suppression& job,
                std::byte* workspace) const override;

  /// Pictures so far.
  mutable std::atomic<int64_t> remapped = 0, suppressed = 0;
  mutable std::atomic<size_t> pinned_bytes = 0;

 private:
  struct Allocation {
    std::weak_ptr<std::byte> memory;
    size_t size;
    Memory kind;
  };

  runtime::Buffer noted(size_t bytes, Memory kind) const;

  std::shared_ptr<const runtime::Backend> reference_;
  mutable std::mutex mutex_;
  mutable std::vector<Allocation> allocations_;
};

}  // namespace octavo::test
