#pragma once

#include <map>
#include <mutex>

#include "runtime/backend.h"

namespace octavo::tasks {

/// Pinned memory that is used again and again, since pinning is slow and freeing waits for the whole device.
/// Thread-safe. It must outlive what it lends.
class PinnedPool {
 public:
  explicit PinnedPool(const runtime::Backend& backend) : backend_(backend) {}

  /// It returns to the pool when its last copy goes.
  runtime::Buffer take(size_t bytes);

 private:
  const runtime::Backend& backend_;
  std::mutex mutex_;
  std::vector<runtime::Buffer> slabs_;
  /// By their size, which is a power of two.
  std::map<size_t, std::vector<std::byte*>> idle_;
};

}  // namespace octavo::tasks
