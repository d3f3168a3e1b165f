#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "runtime/backend.h"

namespace octavo::runtime {

/// Read-only data on the device, keyed by content, so that plans for different shapes, and models that differ
/// in a few layers, share one copy. An entry lives as long as some kernel holds its Buffer. Thread-safe.
class WeightCache {
 public:
  explicit WeightCache(const Backend& backend) : backend_(&backend) {}

  /// What `pack` makes of the weights whose digest is `content`. `format` must name everything else that the
  /// bytes depend on. Where an engine file has stored them, `pack` is never called.
  Buffer packed(std::string_view format, uint64_t content,
                const std::function<std::vector<std::byte>()>& pack);
  /// The same on the host, with no copy: `pack` fills a buffer that it takes from the back end.
  Buffer packed_in_place(std::string_view format, uint64_t content,
                         const std::function<Buffer(const Backend&)>& pack);

  /// A copy of something that is cheap to compute, and so is not stored in engine files.
  Buffer copy_of(Bytes bytes);

  /// Packed weights from an engine file, before other threads use the cache.
  void offer(uint64_t key, Buffer stored);
  /// The packed weights that kernels hold now, by key.
  std::map<uint64_t, Buffer> packed_in_use() const;

 private:
  struct Entry {
    std::weak_ptr<std::byte> memory;
    size_t size = 0;
    bool packed = false;
  };
  Buffer find(uint64_t key) const;
  Buffer find_or_make(uint64_t key, bool packed, const std::function<Buffer()>& make);

  const Backend* backend_;
  mutable std::mutex mutex_;
  std::map<uint64_t, Entry> entries_;
  std::map<uint64_t, Buffer> offers_;
  size_t next_sweep_ = 0;
};

}  // namespace octavo::runtime
